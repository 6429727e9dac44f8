//! Released types and functions whose counterparts in the crate have since gained values, as adapters over those.

use std::process::{self, ExitStatus};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tracer_common::events::CallEnd;
use tracer_common::records;

use crate::internal::capture::OpenCalls;
use crate::internal::output::{Output, OutputArgs};
use crate::internal::recording::{About, Call, Frame, FrameId, FunctionId, Listed, OpenCall, Sample, Update};
use crate::internal::session::{self, Request};
use crate::internal::stacks::{SampleBatch, Sampler};
use crate::internal::tui::{self, Screen, Trace};

#[derive(Debug)]
pub enum Message {
    Start(Box<About>),
    Update(Box<Update>),
    IntervalEnd,
    Note(String),
    Waiting(Vec<String>),
    End(String),
}

#[derive(Debug)]
pub enum Command {
    Add(String),
    AddFrame(Frame),
    Drop(FunctionId),
    OffCpu(bool),
    Stop,
}

pub struct Feed {
    pub messages: mpsc::Receiver<Message>,
    pub commands: UnboundedSender<Command>,
}

#[derive(Default)]
pub struct Harvest {
    pub frames: Vec<Frame>,
    pub stacks: Vec<Vec<FrameId>>,
    pub samples: Vec<Sample>,
    pub calls: Vec<Call>,
    pub open_calls: Vec<OpenCall>,
}

impl Message {
    fn from_current(message: session::Message) -> Self {
        match message {
            session::Message::Start(about) => Self::Start(about),
            session::Message::Update(update) => Self::Update(Box::new(update.update)),
            session::Message::IntervalEnd => Self::IntervalEnd,
            session::Message::Note(note) => Self::Note(note),
            session::Message::Waiting(reasons) => Self::Waiting(reasons),
            session::Message::End(why) => Self::End(why),
        }
    }

    fn into_current(self) -> session::Message {
        match self {
            Self::Start(about) => session::Message::Start(about),
            Self::Update(update) => session::Message::Update(Box::new((*update).into())),
            Self::IntervalEnd => session::Message::IntervalEnd,
            Self::Note(note) => session::Message::Note(note),
            Self::Waiting(reasons) => session::Message::Waiting(reasons),
            Self::End(why) => session::Message::End(why),
        }
    }
}

impl Command {
    /// A view sends newer commands only after an update that names the expressions, which a released one cannot do.
    fn from_current(command: session::Command) -> Option<Self> {
        Some(match command {
            session::Command::Add(pattern) => Self::Add(pattern),
            session::Command::AddFrame(frame) => Self::AddFrame(frame),
            session::Command::Drop(function) => Self::Drop(function),
            session::Command::OffCpu(on) => Self::OffCpu(on),
            session::Command::Stop => Self::Stop,
            _ => return None,
        })
    }

    fn into_current(self) -> Option<session::Command> {
        Some(match self {
            Self::Add(pattern) => session::Command::Add(pattern),
            Self::AddFrame(frame) => session::Command::AddFrame(frame),
            Self::Drop(function) => session::Command::Drop(function),
            Self::OffCpu(on) => session::Command::OffCpu(on),
            Self::Stop => session::Command::Stop,
        })
    }
}

impl Feed {
    fn from_current(feed: session::Feed) -> Self {
        let messages = convert_messages(feed.messages, Message::from_current);
        Self { messages, commands: convert_commands(feed.commands, Command::into_current) }
    }

    fn into_current(self) -> session::Feed {
        let messages = convert_messages(self.messages, Message::into_current);
        session::Feed { messages, commands: convert_commands(self.commands, Command::from_current) }
    }
}

/// The thread ends, and closes the other channel, when either channel closes.
fn convert_messages<A: Send + 'static, B: Send + 'static>(
    from: mpsc::Receiver<A>,
    convert: fn(A) -> B,
) -> mpsc::Receiver<B> {
    let (sender, receiver) = mpsc::sync_channel(0);
    std::thread::spawn(move || from.into_iter().try_for_each(|message| sender.send(convert(message)).ok()));
    receiver
}

fn convert_commands<A: Send + 'static, B: Send + 'static>(
    to: UnboundedSender<B>,
    convert: fn(A) -> Option<B>,
) -> UnboundedSender<A> {
    let (sender, mut receiver) = unbounded_channel();
    std::thread::spawn(move || {
        std::iter::from_fn(|| receiver.blocking_recv()).filter_map(convert).try_for_each(|it| to.send(it).ok())
    });
    sender
}

pub fn run_session(
    request: Request,
    command: Option<process::Command>,
    view: impl FnOnce(Feed) -> Result<()> + Send,
) -> Result<Option<ExitStatus>> {
    session::run(request, command, |feed| view(Feed::from_current(feed)))
}

pub fn run_tui(screen: Screen, feed: Feed, output: Output, args: &OutputArgs) -> Result<()> {
    tui::run(screen, feed.into_current(), output, args)
}

impl Output {
    #[doc(hidden)]
    pub fn follow(&mut self, feed: Feed, mut forward: impl FnMut(Message)) -> Result<()> {
        self.follow_session(feed.into_current(), |message| forward(Message::from_current(message)))
    }
}

impl Trace {
    #[doc(hidden)]
    pub fn receive(&mut self, message: Message) -> bool {
        self.apply(message.into_current())
    }
}

impl Sampler {
    #[doc(hidden)]
    pub fn call_ended(&mut self, end: &CallEnd, listed: Option<Call>) {
        self.end_call(end, None, listed.map(Listed::plain));
    }

    #[doc(hidden)]
    pub fn harvest(
        &mut self,
        open: &[records::Call],
        shown: Vec<(&records::Call, OpenCall)>,
        kernel: &OpenCalls,
        timeout: Option<Duration>,
    ) -> Result<Harvest> {
        let shown = shown.into_iter().map(|(record, call)| (record, Listed::plain(call), None)).collect();
        let SampleBatch { frames, stacks, samples, calls, open_calls } =
            self.take_batch(open, shown, kernel, timeout)?;
        Ok(Harvest {
            frames,
            stacks,
            samples: samples.into_iter().map(|(sample, _)| sample).collect(),
            calls: calls.into_iter().map(|listed| listed.call).collect(),
            open_calls: open_calls.into_iter().map(|listed| listed.call).collect(),
        })
    }
}
