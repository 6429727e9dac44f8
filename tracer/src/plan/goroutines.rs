//! Finds in a Go program what it takes to follow its goroutines: the probes in its scheduler, and the layout of its
//! runtime. Both come from the code itself, so they need neither symbols nor a table of Go's releases.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracer_common::goroutines::{SAVED_IP, SAVED_SP, STEPPED, SWITCHES_UNSEEN};
use tracer_common::site::Site;

use super::body::Body;
use super::file::File;
use super::values::Needs;
use super::{FilePlan, Options, Surroundings, entry};
use crate::internal::binary::Binary;
use crate::internal::isa::{Decoded, Decoder, Instruction, Move, Operand};

/// The functions to probe, with their role and how many arguments are read. Only the last may be absent: it came with
/// Go 1.23's iterators, and is linked only into programs that use them.
const SCHEDULER: [(&str, u32, usize); 3] =
    [("casgstatus", 0, 3), ("casGToPreemptScan", 0, 3), ("coroswitch_m", SWITCHES_UNSEEN, 1)];

/// What is looked for in a function is among this many of its first instructions.
const FIRST_INSTRUCTIONS: usize = 24;

/// The probes in one program's scheduler.
#[derive(Clone)]
pub(crate) struct SchedulerProbes {
    pub binary: Arc<Binary>,
    /// By offset in the file: the site, and the low half of the probe's cookie.
    pub points: BTreeMap<u64, (Site, u32)>,
}

/// Where the runtime keeps its goroutines, for reading them from outside.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GoRuntime {
    /// The offset of a goroutine's state. Its id is in the word after.
    pub state_offset: u64,
    /// The addresses in the file of two variables: the number of goroutines, and the pointer to the array of them.
    pub count_at: u64,
    pub array_at: u64,
}

impl SchedulerProbes {
    /// Fails with a clause that says why the program's goroutines can't be followed.
    pub fn new(binary: &Arc<Binary>, options: &Options, surroundings: &dyn Surroundings) -> Result<Self, String> {
        check_saved_registers(binary)?;
        let (mut file, mut points) = (File::new(binary, options, surroundings), BTreeMap::new());
        for (name, role, arguments) in SCHEDULER {
            let address = match function(binary, name) {
                Err(_) if role == SWITCHES_UNSEEN => continue,
                found => found?,
            };
            let registers = binary.arch().abi().go_arguments[..arguments].to_vec();
            file.needs.insert(address, Needs { registers, ..Needs::default() });
            let body = Body::read(&file, address, binary.symbol_covering(address).map_or(0, |symbol| symbol.size));
            let entry = body.ok().filter(|body| body.is_go).and_then(|body| entry::choose(&file, &body, false));
            let point = entry.ok_or_else(|| format!("its runtime.{name} can't be probed"))?.point;
            let offset = binary.code_offset(point.address()).expect("only instructions in the file's code are probed");
            points.insert(offset, (Site::new(point.frame), role | if point.is_stepped() { STEPPED } else { 0 }));
        }
        Ok(Self { binary: Arc::clone(binary), points })
    }

    /// The probed instructions, in the form that the safeguards take.
    pub fn file(&self) -> FilePlan {
        let sites = self.points.iter().map(|(&offset, &(site, _))| (offset, site));
        FilePlan { binary: Arc::clone(&self.binary), sites: sites.collect() }
    }
}

impl GoRuntime {
    /// Fails with a clause that says why the program's goroutines can't be read.
    pub fn read(binary: &Binary) -> Result<Self, String> {
        check_saved_registers(binary)?;
        // `allgadd` starts by checking the state of the goroutine that it is given. A read at offset 0 only tests for nil.
        let goroutine = binary.arch().abi().go_arguments[0];
        let field = |it: Move| match it.from {
            Operand::Memory(base, offset @ 1..) | Operand::Sum(base, offset @ 1..) if base == goroutine => {
                Some(offset as u64)
            }
            _ => None,
        };
        let state_offset = start_of(binary, "allgadd")?.flat_map(|it| it.moves()).find_map(field);
        // `forEachGRace` starts by loading the two variables. On arm64 more than one instruction has each address.
        let mut variables = start_of(binary, "forEachGRace")?.filter_map(|it| Some(it.reference()?.address));
        let count_at = variables.next();
        match (state_offset, count_at, variables.find(|&address| Some(address) != count_at)) {
            (Some(state_offset @ 0x60..0x200), Some(count_at), Some(array_at)) if state_offset % 8 == 0 => {
                Ok(Self { state_offset, count_at, array_at })
            }
            _ => Err(unknown_layout("its list of goroutines")),
        }
    }
}

fn unknown_layout(part: &str) -> String {
    format!("its runtime keeps {part} in a way that this funclat does not know")
}

/// Checks that `mcall`, by which a goroutine leaves its stack, saves the registers where the BPF programs read them.
fn check_saved_registers(binary: &Binary) -> Result<(), String> {
    if !binary.go_function(function(binary, "casgstatus")?).is_some_and(|it| it.register_abi) {
        return Err("it is from a Go before 1.17 (1.18 on arm64)".to_owned());
    }
    let goroutine = binary.arch().abi().goroutine;
    let stores: Vec<Operand> = start_of(binary, "mcall")?.flat_map(|it| it.moves()).map(|it| it.to).collect();
    match [SAVED_SP, SAVED_IP].iter().all(|&offset| stores.contains(&Operand::Memory(goroutine, offset as i64))) {
        true => Ok(()),
        false => Err(unknown_layout("a parked goroutine's registers")),
    }
}

/// The address of a function of the runtime.
fn function(binary: &Binary, name: &str) -> Result<u64, String> {
    let mut functions = binary.go().ok_or("its table of functions can't be read")?.functions();
    let found = functions.find(|it| it.name().and_then(|it| it.strip_prefix("runtime.")) == Some(name));
    found.map(|it| it.address).ok_or_else(|| format!("its runtime has no function {name}"))
}

fn start_of(binary: &Binary, name: &str) -> Result<impl Iterator<Item = Instruction>, String> {
    Ok(Decoder::at(binary, function(binary, name)?).take(FIRST_INSTRUCTIONS))
}

#[test]
fn the_runtime_is_recognised_on_both_processors() {
    for arch in ["x86_64", "aarch64"] {
        let sandbox = funclat_tests::Sandbox::default();
        sandbox.build_for(arch, "stacks/empty.go", funclat_tests::Compiler::Gcc, "");
        let binary = Arc::new(Binary::open(&sandbox.path("empty")).unwrap());
        let probes = SchedulerProbes::new(&binary, &Options::default(), &super::damaged_file_tests::Alone).unwrap();
        assert_eq!(probes.points.len(), 2);
        let symbols = sandbox.output("go tool nm empty");
        let address = |name: &str| {
            let line = symbols.lines().find(|line| line.ends_with(name)).unwrap();
            u64::from_str_radix(line.split_whitespace().next().unwrap(), 16).unwrap()
        };
        let runtime = GoRuntime::read(&binary).unwrap();
        assert_eq!([runtime.count_at, runtime.array_at], [" runtime.allglen", " runtime.allgptr"].map(address));
        assert!([0x90, 0x98].contains(&runtime.state_offset), "{runtime:?}");
    }
}
