//! `funclat stacks`.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::Result;

use super::debug_files::DebugArgs;
use super::list::ListFormat;
use super::target::{Pids, parse_pids};
use crate::internal::capture::{Inspector, rights};
use crate::internal::console::print;
use crate::internal::session::{Request, name_of, process_of, processes_named};
use crate::internal::stacks::{KernelSymbols, dump_process};
use crate::internal::symbols::{Query, code_mappings, process_files};
use crate::internal::text::Style;

#[derive(clap::Args)]
pub struct StacksArgs {
    /// The process, or any of its threads
    #[arg(short, long = "pid", value_name = "PID", value_parser = parse_pids, required_unless_present = "names")]
    pids: Vec<Pids>,
    /// Every running process of this name
    #[arg(short, long = "name", value_name = "NAME")]
    names: Vec<OsString>,
    /// Also show the descendants of the process
    #[arg(short, long)]
    follow: bool,
    /// The format of standard output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: ListFormat,
    /// Say what is being done, on standard error
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    debug: DebugArgs,
}

pub fn run(args: StacksArgs) -> Result<()> {
    if args.verbose {
        super::logger::start();
    }
    args.debug.apply();
    rights::check_proc()?;
    let mut pids = args.pids.into_iter().flat_map(|pids| pids.0).map(process_of).collect::<Result<BTreeSet<_>>>()?;
    for name in &args.names {
        pids.extend(processes_named(name)?);
    }
    rights::check()?;
    // Read the kernel's symbols in the background. If the thread cannot start, the first kernel frame reads them.
    drop(std::thread::Builder::new().spawn(KernelSymbols::shared));
    // The files are not needed yet. This only fails early for a kernel thread, or a process that funclat may not read.
    pids.iter().try_for_each(|&pid| process_files(pid).map(drop))?;
    let mut inspector = Inspector::new().map_err(rights::explain)?;
    log::debug!("loaded the programs");
    let query = Query { pids: pids.iter().copied().collect(), ..Query::default() };
    for (rank, pid) in
        (Request { query, follow: args.follow, ..Request::default() }).running_processes().into_iter().enumerate()
    {
        let dump = match dump_process(&mut inspector, pid, name_of(pid)) {
            // A descendant may exit at any time, or be a zombie.
            Err(_) if !pids.contains(&pid) && !code_mappings(pid).is_ok_and(|(_, code)| !code.is_empty()) => continue,
            dump => dump.map_err(rights::explain)?,
        };
        let shown = match args.format {
            ListFormat::Text => "\n".repeat(rank.min(1)) + &dump.text(Style::for_stdout()),
            ListFormat::Json => dump.json(),
        };
        print(|out| Ok(out.write_all(shown.as_bytes())?))?;
    }
    Ok(())
}
