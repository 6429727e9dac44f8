//! Changes a running trace as a view asks.

use anyhow::{Context, Result, anyhow};

use super::{Command, Message, Session};
use crate::internal::names::bare_name;
use crate::internal::plan::Planned;
use crate::internal::recording::{Expressions, Frame, FrameKind};
use crate::internal::stacks::interrupt_entries;
use crate::internal::words::plural;

impl Session {
    /// Carries out a command, and answers with a note. A command that fails does not end the trace.
    pub(super) fn execute(&mut self, command: Command) -> Result<()> {
        // End the slice first, since its counts belong to the functions and the mode from before the change.
        self.tick()?;
        let answer = match command {
            Command::Add(pattern) => self.add(&pattern),
            Command::AddFrame(frame) => pattern_of(&frame).and_then(|pattern| self.add(&pattern)),
            Command::Drop(id) => {
                self.collector.functions.number_of(id).context("it is not traced").and_then(|number| {
                    self.probe_everywhere_if_needed()?;
                    self.probes.remove(number, &mut self.capture, &self.costs)?;
                    self.switch_plans()?;
                    Ok("dropped; its figures stay".to_owned())
                })
            }
            Command::OffCpu(false) if self.request.profile.is_some() && self.request.off_cpu => {
                Err(anyhow!("the profile needs off-CPU time, so it stays on"))
            }
            Command::OffCpu(on) => self.set_off_cpu(on),
            Command::SetExpressions(expressions) => self.set_expressions(expressions),
            Command::ListParameters(id) => {
                let number = self.collector.functions.number_of(id);
                let row = self.probes.plan.functions.iter().find(|row| Some(row.id) == number);
                self.collector.pending.details.parameters.insert(id, row.map(Planned::parameters).unwrap_or_default());
                return self.tick();
            }
            Command::Stop => return Ok(()),
        };
        self.to_view.send(Message::Note(answer.unwrap_or_else(|error| format!("{error:#}"))));
        self.tick()
    }

    fn set_off_cpu(&mut self, on: bool) -> Result<String> {
        self.capture.mark_interrupts(&interrupt_entries())?;
        self.capture.set_off_cpu(on)?;
        self.collector.is_off_cpu = on;
        Ok(format!("off-CPU time is {}", if on { "recorded from now" } else { "no longer recorded" }))
    }

    fn set_expressions(&mut self, expressions: Expressions) -> Result<String> {
        self.probe_everywhere_if_needed()?;
        let notes = self.probes.set_expressions(expressions, &mut self.capture, &self.costs)?;
        self.switch_plans()?;
        self.collector.pending.details.expressions = Some(self.probes.expressions());
        Ok(notes
            .into_iter()
            .next()
            .unwrap_or_else(|| "the expressions apply to the calls that begin from now".to_owned()))
    }

    fn add(&mut self, pattern: &str) -> Result<String> {
        self.probe_everywhere_if_needed()?;
        self.probes.add(pattern, &mut self.capture, &self.costs)?;
        self.switch_plans()?;
        self.debug_facts = self.probes.read_debug_facts();
        self.collector.pending.details.objects = self.probes.objects();
        Ok(match &self.collector.pending.functions[..] {
            [only] => format!("now also tracing {}", bare_name(&only.name)),
            all => format!("now also tracing {}", plural(all.len() as u64, "function")),
        })
    }

    pub(super) fn switch_plans(&mut self) -> Result<()> {
        self.collector.values.follow(&self.probes.values);
        self.capture.arm();
        let cut_off = self.collector.functions.follow(&self.probes.plan, &mut self.collector.pending);
        if !cut_off.is_empty() {
            self.capture.wait_for_programs()?;
            let open = self.capture.open_calls.list().into_iter();
            for call in open.filter(|call| cut_off.contains(&call.function.get())) {
                self.capture.open_calls.end(&call, true)?;
            }
        }
        Ok(())
    }
}

fn pattern_of(frame: &Frame) -> Result<String> {
    let name = bare_name(&frame.name);
    match (frame.kind, &frame.object, &frame.symbol) {
        (FrameKind::User, Some(object), Some(symbol)) => Ok(format!("{object}:{symbol}")),
        (FrameKind::User, Some(_), None) if frame.name.contains("+0x") => Ok(frame.name.clone()),
        (FrameKind::Inline, Some(object), Some(_)) => Ok(format!("{object}:{}", frame.name)),
        (FrameKind::Kernel, ..) => Err(anyhow!("{name} is in the kernel; funclat traces functions of programs")),
        _ => Err(anyhow!("{name} has no symbol to trace")),
    }
}
