//! What is known of a wait beside its stack, kept as marker frames in stacks. So it is summed, merged and stored with
//! them, and needs no field in the released types.
//!
//! A wait's own stack can end in notes on the wait. A waker's stack is preceded by its chain: see [`Link`].

use super::{Frame, FrameKind, GoWait, State, WaitKind};

const STATES: [State; 7] = [
    State::OnCpu,
    State::RunQueue,
    State::Blocked(WaitKind::Lock),
    State::Blocked(WaitKind::Disk),
    State::Blocked(WaitKind::Network),
    State::Blocked(WaitKind::Sleep),
    State::Blocked(WaitKind::Other),
];

/// A marker frame that reads `[KEY: TEXT]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Note<'a> {
    /// Why a goroutine waits.
    Go(GoWait),
    /// The thread that had the CPU for which this one waited; `None` if the CPU was idle.
    Behind(Option<&'a str>),
    /// The open call began before the trace. Its thread is blocked, or else running.
    Earlier {
        is_blocked: bool,
    },
    /// What a waker was doing, in the frames that follow; `None` if that is not known.
    Meanwhile(Option<State>),
    /// A waker's name. The frames that follow are where it ended the wait.
    Waker(&'a str),
    /// These two describe the thread that was named last.
    Pid(u32),
    Title(&'a str),
    /// What `--show` read of the call that the waker was in.
    Values(&'a str),
}

/// One waker of a chain. In a stack the links lie furthest first, so the stack still ends with the first waker's frames:
///
/// ```text
/// [meanwhile: STATE] [values: …] FRAMES [waker: NAME] [pid: N] [title: …] [values: …] FRAMES
/// ```
#[derive(Clone, Debug, Default)]
pub(crate) struct Link<'a> {
    /// `None` for an interrupt.
    pub thread: Option<&'a str>,
    pub pid: Option<u32>,
    /// Only for another process than the one that it woke.
    pub title: Option<&'a str>,
    pub waking: Moment<'a>,
    /// `None` if this waker was not followed; its state is `None` if it was, in vain.
    pub meanwhile: Option<(Option<State>, Moment<'a>)>,
}

/// Where a waker was at some time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Moment<'a> {
    /// Root first.
    pub frames: Vec<&'a Frame>,
    pub values: Option<&'a str>,
    pub go_wait: Option<GoWait>,
}

impl<'a> Note<'a> {
    pub fn of(frame: &'a Frame) -> Option<Self> {
        let inside = frame.name.strip_prefix('[').filter(|_| frame.kind == FrameKind::Marker)?.strip_suffix(']')?;
        Some(match inside.split_once(": ")? {
            ("go", key) => Self::Go(GoWait::from_key(key)?),
            ("behind", thread) => Self::Behind(Some(thread)),
            ("cpu", "idle") => Self::Behind(None),
            ("earlier", state) => Self::Earlier { is_blocked: state == "blocked" },
            ("meanwhile", key) => Self::Meanwhile(STATES.into_iter().find(|state| state.key() == key)),
            ("waker", thread) => Self::Waker(thread),
            ("pid", number) => Self::Pid(number.parse().ok()?),
            ("title", title) => Self::Title(title),
            ("values", values) => Self::Values(values),
            _ => return None,
        })
    }

    /// The name of its frame.
    pub fn name(self) -> String {
        match self {
            Self::Go(wait) => format!("[go: {}]", wait.key()),
            Self::Behind(Some(thread)) => format!("[behind: {thread}]"),
            Self::Behind(None) => "[cpu: idle]".to_owned(),
            Self::Earlier { is_blocked } => format!("[earlier: {}]", if is_blocked { "blocked" } else { "running" }),
            Self::Meanwhile(state) => format!("[meanwhile: {}]", state.map_or("unknown", State::key)),
            Self::Waker(thread) => format!("[waker: {thread}]"),
            Self::Pid(pid) => format!("[pid: {pid}]"),
            Self::Title(title) => format!("[title: {title}]"),
            Self::Values(values) => format!("[values: {values}]"),
        }
    }
}

impl<'a> Link<'a> {
    /// The chain of a waker with this thread's name and stack, from that waker on. It is never empty.
    pub fn chain(thread: Option<&'a str>, stack: impl IntoIterator<Item = &'a Frame>) -> Vec<Self> {
        let (mut links, mut link, mut moment) = (Vec::new(), Self::default(), Moment::default());
        for frame in stack {
            match Note::of(frame) {
                Some(Note::Meanwhile(state)) => {
                    let ended = std::mem::take(&mut link);
                    links.extend(ended.thread.map(|_| Self { waking: std::mem::take(&mut moment), ..ended }));
                    link.meanwhile = Some((state, Moment::default()));
                }
                Some(Note::Waker(name)) => {
                    link.meanwhile.iter_mut().for_each(|(_, it)| *it = std::mem::take(&mut moment));
                    link.thread = Some(name);
                }
                Some(Note::Pid(pid)) => link.pid = Some(pid),
                Some(Note::Title(title)) => link.title = Some(title),
                Some(Note::Values(values)) => moment.values = Some(values),
                Some(Note::Go(wait)) => moment.go_wait = Some(wait),
                Some(Note::Behind(_) | Note::Earlier { .. }) => {}
                None => moment.frames.push(frame),
            }
        }
        links.push(Self { thread, waking: moment, ..link });
        links.reverse();
        links
    }
}

/// What the notes among a wait's frames say of it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WaitNotes<'a> {
    pub go_wait: Option<GoWait>,
    /// See [`Note::Behind`].
    pub behind: Option<Option<&'a str>>,
    /// For a call that began before the trace, whether its thread is blocked.
    pub earlier: Option<bool>,
    pub pid: Option<u32>,
    pub title: Option<&'a str>,
}

impl<'a> WaitNotes<'a> {
    pub fn of(frames: impl IntoIterator<Item = &'a Frame>) -> Self {
        frames.into_iter().fold(Self::default(), |notes, frame| match Note::of(frame) {
            Some(Note::Go(wait)) => Self { go_wait: Some(wait), ..notes },
            Some(Note::Behind(thread)) => Self { behind: Some(thread), ..notes },
            Some(Note::Earlier { is_blocked }) => Self { earlier: Some(is_blocked), ..notes },
            Some(Note::Pid(pid)) => Self { pid: Some(pid), ..notes },
            Some(Note::Title(title)) => Self { title: Some(title), ..notes },
            _ => notes,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_is_read_back_from_the_first_waker_on_whatever_its_names_hold() {
        let frame =
            |name: String, kind| Frame { name, symbol: None, object: None, source_file: None, line: None, kind };
        let (note, code) =
            (|it: Note| frame(it.name(), FrameKind::Marker), |it: &str| frame(it.into(), FrameKind::User));
        let stack = [
            note(Note::Meanwhile(Some(State::Blocked(WaitKind::Disk)))),
            code("fsync"),
            note(Note::Waker("a]: [b")),
            note(Note::Pid(7)),
            code("[pid: 9]"),
            note(Note::Meanwhile(None)),
            note(Note::Waker("first")),
            note(Note::Values("sql = \"]\"")),
            code("unlock"),
        ];
        let [first, second] = &Link::chain(Some("first"), &stack)[..] else { panic!("not two links") };
        assert_eq!((first.waking.values, &*first.waking.frames[0].name), (Some("sql = \"]\""), "unlock"));
        assert!(matches!(&first.meanwhile, Some((None, moment)) if moment.frames.is_empty()));
        assert_eq!((second.thread, second.pid, &*second.waking.frames[0].name), (Some("a]: [b"), Some(7), "[pid: 9]"));
        assert_eq!(second.meanwhile.as_ref().unwrap().1.frames[0].name, "fsync");
        assert!(matches!(&Link::chain(None, &stack[8..])[..], [Link { thread: None, meanwhile: None, .. }]));
    }
}
