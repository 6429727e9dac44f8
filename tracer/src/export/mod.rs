//! Files for other tools. The format follows the file's name.

mod awaits;
mod callee_tree;
pub mod comparison;
mod csv;
mod destination;
mod flame;
mod group_log;
mod hdr;
pub mod html;
mod json;
mod kind;
mod live;
mod pprof;
mod profile;
mod spool;
#[cfg(test)]
mod tests;
mod threads;
mod timeline;
mod values;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use self::csv::csv;
pub use destination::Destination;
use group_log::GroupLog;
use hdr::IntervalLog;
pub(crate) use json::full_listing;
pub use json::{json, listing};
pub use kind::Kind;
pub(crate) use kind::lists_groups;
use live::LiveRecording;
pub use pprof::pprof;
use spool::CallSpool;
pub use threads::threads;
use timeline::Timeline;

use crate::internal::analysis::GroupChoice;
use crate::internal::recording::file::Writer;
use crate::internal::recording::{DetailedUpdate, Recording, Update, View};

/// One output file, from before the trace starts until it is written.
pub struct Export {
    /// As typed, for messages.
    name: PathBuf,
    kind: Kind,
    destination: Destination,
    stream: Stream,
    /// The group that the final view may be narrowed to.
    pub(crate) group: Option<GroupChoice>,
}

/// The state of a format that must see each update, because a `Recording` does not keep all that it needs.
enum Stream {
    None,
    Recording(LiveRecording),
    /// A recording that is made from other recordings. It is written to a spool, since only a complete copy is useful.
    Copy(Writer<File>),
    Log(IntervalLog, File),
    GroupLog(GroupLog),
    Calls(CallSpool),
}

/// Writes what a recording holds now: only the slowest single calls, and time at the resolution of its history.
pub fn save(path: &Path, view: &View) -> Result<()> {
    let mut export = Export::prepare(path)?;
    export.group = view.group().map(GroupChoice::from);
    export.start(view.recording, false)?;
    if !matches!(export.stream, Stream::None) {
        view.to_detailed_updates().try_for_each(|update| export.update_detailed(view.recording, &update, false))?;
    }
    export.finish(view)
}

impl Export {
    /// Refuses an unknown format or a path that cannot be written. Nothing is created yet.
    pub fn prepare(path: &Path) -> Result<Self> {
        let kind = Kind::of(path)?;
        let destination = Destination::check(path).with_context(|| cannot_write(path))?;
        Ok(Self { name: path.into(), kind, destination, stream: Stream::None, group: None })
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// A live trace's recording is written straight to a visible file, so that a kill leaves what was recorded.
    pub fn start(&mut self, recording: &Recording, is_live: bool) -> Result<()> {
        let start = || {
            anyhow::Ok(match self.kind {
                Kind::Recording if is_live => {
                    Stream::Recording(LiveRecording::start(&self.destination, recording.about())?)
                }
                Kind::Recording => Stream::Copy(Writer::new(self.destination.spool()?, recording.about())?),
                Kind::IntervalLog if let Some(choice) = &self.group => {
                    Stream::GroupLog(GroupLog::new(choice.clone(), self.destination.spool()?))
                }
                Kind::IntervalLog => Stream::Log(IntervalLog::default(), self.destination.spool()?),
                Kind::Calls | Kind::Timeline => Stream::Calls(CallSpool::new(self.destination.spool()?)),
                _ => Stream::None,
            })
        };
        self.stream = start().with_context(|| cannot_write(&self.name))?;
        Ok(())
    }

    /// `recording` must already include `update`. With `intervals`, the caller ends each with [`Self::end_interval`].
    pub fn update(&mut self, recording: &Recording, update: &Update, intervals: bool) -> Result<()> {
        self.update_detailed(recording, &update.clone().into(), intervals)
    }

    pub(crate) fn update_detailed(
        &mut self,
        recording: &Recording,
        update: &DetailedUpdate,
        intervals: bool,
    ) -> Result<()> {
        match &mut self.stream {
            Stream::None => Ok(()),
            Stream::Recording(live) => live.update(update),
            Stream::Copy(writer) => writer.update_detailed(update),
            Stream::Calls(spool) => spool.add(recording, update),
            Stream::Log(log, spool) => log.update(recording, &update.slice, intervals, spool),
            Stream::GroupLog(log) => log.add(recording, &update.slice, intervals),
        }
        .with_context(|| cannot_write(&self.name))
    }

    pub fn end_interval(&mut self, recording: &Recording) -> Result<()> {
        match &mut self.stream {
            Stream::Log(log, spool) => log.write(recording, spool),
            Stream::GroupLog(log) => log.end_interval(recording),
            _ => Ok(()),
        }
        .with_context(|| cannot_write(&self.name))
    }

    pub fn replace(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.destination.replace(write).with_context(|| cannot_write(&self.name))
    }

    pub fn finish(self, view: &View) -> Result<()> {
        match self.stream {
            Stream::Recording(live) => live.finish(&self.destination),
            _ if lists_groups(&self.name) && view.recording.about().by.is_some() => {
                self.destination.replace(|out| self::csv::groups(view, out))
            }
            stream => self.destination.replace(|out| write(self.kind, stream, view, out)),
        }
        .with_context(|| cannot_write(&self.name))
    }
}

fn write(kind: Kind, stream: Stream, view: &View, out: &mut dyn Write) -> Result<()> {
    match (kind, stream) {
        (Kind::Json, _) => json(view, out),
        (Kind::Csv, _) => csv(view, true, out),
        (Kind::Distribution, _) => hdr::distribution(view, out),
        (Kind::Pprof, _) => pprof(view, out),
        (Kind::Folded, _) => flame::folded(view, out),
        (Kind::FlameGraph, _) => flame::svg(view, out),
        (Kind::Page, _) => html::page(view, false, out),
        (Kind::Recording, Stream::Copy(writer)) => unspool(writer.finish()?, out),
        (Kind::IntervalLog, Stream::Log(mut log, spool)) => {
            IntervalLog::write_heading(view.recording, out)?;
            unspool(spool, out)?;
            log.write(view.recording, out)
        }
        (Kind::IntervalLog, Stream::GroupLog(log)) => log.write(view, out),
        (Kind::Calls, Stream::Calls(mut spool)) => {
            let expressions = std::mem::take(&mut spool.expressions);
            self::csv::call_heading(view, &expressions, out)?;
            spool.drain(view, |calls| self::csv::calls(view, &expressions, calls, out))
        }
        (Kind::Timeline, Stream::Calls(spool)) => {
            let mut timeline = Timeline::default();
            Timeline::write_heading(view, out)?;
            spool.drain(view, |calls| timeline.write(view, calls, out))?;
            Timeline::write_ending(out)
        }
        (Kind::Recording | Kind::IntervalLog | Kind::Calls | Kind::Timeline, _) => {
            anyhow::bail!("the trace never started")
        }
    }
}

fn unspool(mut spool: File, out: &mut dyn Write) -> Result<()> {
    spool.rewind()?;
    io::copy(&mut spool, out)?;
    Ok(())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", crate::internal::words::printable(&path.to_string_lossy()))
}
