//! Makes the maps and loads the programs. `aya::Ebpf` can't yet load for `uprobe_multi`, and would first parse the
//! kernel's BTF, which these programs don't need; so this uses aya's parts directly.

use std::collections::HashMap;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use aya::maps::MapData;
use aya_obj::btf::BtfFeatures;
use aya_obj::generated::{bpf_attr, bpf_cmd, bpf_prog_type};
use aya_obj::{EbpfSectionKind, Object, ProgramSection};
use tracer_common::arch::Arch;
use tracer_common::settings::{Extras, Features, Settings};

use super::maps::Created;
use super::pace::Pace;
use super::sys;

pub struct Loader {
    object: Object,
    btf: OwnedFd,
    maps: HashMap<String, Created>,
    is_plain: AtomicBool,
    runs_actions: bool,
    /// While there is a pace, programs load one at a time, each after a wait.
    pace: Mutex<Option<Pace>>,
}

impl Loader {
    /// `sizes` gives the number of entries of the maps that the object leaves open.
    pub fn new(settings: &Settings, features: &Features, sizes: &[(&str, u32)]) -> Result<Self> {
        let mut object = Object::parse(match Arch::NATIVE {
            Arch::X86_64 => aya::include_bytes_aligned!("../../bpf/funclat.bpf.o"),
            Arch::Arm64 => aya::include_bytes_aligned!("../../bpf/funclat-arm64.bpf.o"),
        })?;
        let (is_plain, runs_actions) = (settings.extras(features) == Extras::default(), features.actions);
        // SAFETY: both are `repr(C)` and have no implicit padding.
        let (settings, features) = unsafe { (bytes_of(settings), bytes_of(features)) };
        let log_level = [if log::log_enabled!(log::Level::Debug) { u8::MAX } else { 0 }];
        let constants = [("SETTINGS", settings), ("FEATURES", features), ("AYA_LOG_LEVEL", &log_level)];
        object.patch_map_data(constants.map(|(name, bytes)| (name, (bytes, true))).into())?;

        let mut maps = HashMap::new();
        let mut definitions = std::mem::take(&mut object.maps);
        for (name, definition) in &mut definitions {
            if let Some(&(_, entries)) = sizes.iter().find(|(sized, _)| sized == name) {
                definition.set_max_entries(entries.max(1));
            }
            maps.insert(name.clone(), create(name, definition)?);
        }
        let text_sections = object.functions.keys().map(|&(section, _)| section).collect();
        let descriptor = |name: &String| maps[name].data.fd().as_fd().as_raw_fd();
        object.relocate_maps(
            definitions.iter().map(|(name, map)| (name.as_str(), descriptor(name), map)),
            &text_sections,
        )?;
        object.relocate_calls(&text_sections)?;

        // The verifier needs the types of loop callbacks. Linux 6.1 has every kind of type.
        let btf = object.fixup_and_sanitize_btf(&BtfFeatures::new(true, true, true, false, true, true, true, true))?;
        let btf = btf.context("the BPF object has no BTF")?.to_bytes();
        let mut attributes = sys::attributes();
        (attributes.__bindgen_anon_7.btf, attributes.__bindgen_anon_7.btf_size) =
            (sys::address(btf.as_ptr()), btf.len() as u32);
        // SAFETY: the bytes outlive the call.
        let btf = unsafe { sys::bpf_open(bpf_cmd::BPF_BTF_LOAD, &mut attributes) }
            .context("can't load the programs' types")?;
        Ok(Self { object, btf, maps, is_plain: is_plain.into(), runs_actions, pace: Mutex::new(None) })
    }

    pub(super) fn with_pace(self, pace: Option<Pace>) -> Self {
        Self { pace: Mutex::new(pace), ..self }
    }

    /// Waits for the pace a last time. Programs that load later, with probes live, do not wait.
    pub fn end_pace(&self) {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner).take().iter().for_each(Pace::wait);
    }

    /// A new handle on a map. The loader keeps the map open for programs that load later.
    pub fn map(&self, name: &str) -> Result<Created> {
        let map = self.maps.get(name).with_context(|| format!("the BPF object has no map {name}"))?;
        Ok(Created { data: MapData::from_fd(map.data.fd().as_fd().try_clone_to_owned()?)?, ..*map })
    }

    pub fn program(&self, name: &str, attach_type: u32) -> Result<OwnedFd> {
        self.load(name, attach_type, 0)
    }

    /// Whether the trace uses none of the [`Extras`] so far.
    pub fn is_plain(&self) -> bool {
        self.is_plain.load(Ordering::Relaxed)
    }

    /// Chooses the programs of later probes, for the `features` that are in use.
    pub fn choose_programs(&self, settings: &Settings, features: &Features) {
        self.is_plain.store(settings.extras(features) == Extras::default(), Ordering::Relaxed);
    }

    pub fn runs_actions(&self) -> bool {
        self.runs_actions
    }

    /// `target` is the BTF id of the kernel function that declares what it iterates over.
    pub fn iterator(&self, name: &str, target: u32) -> Result<OwnedFd> {
        self.load(name, sys::ATTACH_ITERATOR, target)
    }

    fn load(&self, name: &str, attach_type: u32, target: u32) -> Result<OwnedFd> {
        let turn = self.pace.lock().ok().filter(|pace| pace.is_some());
        turn.iter().flat_map(|pace| pace.as_ref()).for_each(Pace::wait);
        let program =
            self.object.programs.get(name).with_context(|| format!("the BPF object has no program {name}"))?;
        let function = &self.object.functions[&program.function_key()];
        let kind = match program.section {
            ProgramSection::PerfEvent => bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT,
            ProgramSection::RawTracePoint => bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT,
            ProgramSection::Iter { .. } => bpf_prog_type::BPF_PROG_TYPE_TRACING,
            _ => bpf_prog_type::BPF_PROG_TYPE_KPROBE,
        };
        let types = function.func_info.func_info_bytes();
        let mut attributes = program_attributes(kind, &function.instructions, &program.license, attach_type);
        attributes.__bindgen_anon_3.prog_name =
            std::array::from_fn(|at| *name.as_bytes().get(at).filter(|_| at < 15).unwrap_or(&0) as _);
        attributes.__bindgen_anon_3.attach_btf_id = target;
        attributes.__bindgen_anon_3.prog_btf_fd = sys::number(self.btf.as_fd());
        attributes.__bindgen_anon_3.func_info = sys::address(types.as_ptr());
        attributes.__bindgen_anon_3.func_info_cnt = function.func_info.len() as u32;
        attributes.__bindgen_anon_3.func_info_rec_size = function.func_info_rec_size as u32;
        // SAFETY: the instructions, licence and types outlive the call.
        unsafe { sys::bpf_open(bpf_cmd::BPF_PROG_LOAD, &mut attributes) }.map_err(|error| {
            let mut log = vec![0u8; 4 << 20];
            attributes.__bindgen_anon_3.log_level = 1;
            (attributes.__bindgen_anon_3.log_buf, attributes.__bindgen_anon_3.log_size) =
                (sys::address(log.as_mut_ptr()), log.len() as u32);
            // SAFETY: as above, and the log is as long as stated.
            drop(unsafe { sys::bpf_open(bpf_cmd::BPF_PROG_LOAD, &mut attributes) });
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            log::debug!("the verifier's log for {name}:\n{log}");
            let verdict = log.lines().rev().find(|line| !line.starts_with("processed ")).unwrap_or_default().to_owned();
            anyhow!(error).context(format!("the kernel refuses the BPF program {name} ({verdict}); -v prints more"))
        })
    }
}

/// # Safety
///
/// `T` must have no implicit padding.
unsafe fn bytes_of<T: Copy>(value: &T) -> &[u8] {
    // SAFETY: without padding, every byte of the value is initialized.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of::<T>()) }
}

/// A uprobe program that does nothing, with which to ask the kernel what it can attach.
pub fn empty_uprobe(attach_type: u32) -> io::Result<OwnedFd> {
    const RETURN_ZERO: [u64; 2] = [0xb7, 0x95];
    let mut attributes =
        program_attributes(bpf_prog_type::BPF_PROG_TYPE_KPROBE, &RETURN_ZERO, c"Dual MIT/GPL", attach_type);
    // SAFETY: the instructions and licence are static.
    unsafe { sys::bpf_open(bpf_cmd::BPF_PROG_LOAD, &mut attributes) }
}

fn program_attributes<T>(kind: bpf_prog_type, instructions: &[T], licence: &CStr, attach_type: u32) -> bpf_attr {
    let mut attributes = sys::attributes();
    attributes.__bindgen_anon_3.prog_type = kind as u32;
    attributes.__bindgen_anon_3.expected_attach_type = attach_type;
    (attributes.__bindgen_anon_3.insns, attributes.__bindgen_anon_3.insn_cnt) =
        (sys::address(instructions), instructions.len() as u32);
    attributes.__bindgen_anon_3.license = sys::address(licence);
    attributes
}

fn create(name: &str, definition: &aya_obj::Map) -> Result<Created> {
    let data = MapData::create(definition.clone(), name, None)?;
    if !definition.data().is_empty() {
        let (mut attributes, key) = (sys::attributes(), 0u32);
        attributes.__bindgen_anon_2.map_fd = sys::number(data.fd().as_fd());
        let mut freeze = attributes;
        attributes.__bindgen_anon_2.key = sys::address(&raw const key);
        attributes.__bindgen_anon_2.__bindgen_anon_1.value = sys::address(definition.data());
        // SAFETY: the data is the map's one value, and outlives the call.
        unsafe { sys::bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, &mut attributes) }?;
        if definition.section_kind() == EbpfSectionKind::Rodata {
            // SAFETY: the attributes hold no address.
            unsafe { sys::bpf(bpf_cmd::BPF_MAP_FREEZE, &mut freeze) }?;
        }
    }
    let (key_bytes, value_bytes) = (definition.key_size() as usize, definition.value_size() as usize);
    Ok(Created { data, key_bytes, value_bytes, entries: definition.max_entries() as usize })
}
