//! Tells the program's own frames from those of libraries and the kernel, to decide which frame a cost counts against.

use crate::internal::names::is_c_runtime;
use crate::internal::recording::{Activity, Frame, FrameKind};

const LIBRARY_FILES: [&str; 7] =
    ["libstdc++", "libc++", "libgcc_s", "libjemalloc", "libtcmalloc", "libmimalloc", "[vdso]"];
const LIBRARY_SCOPES: [&str; 16] = [
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "__gnu_cxx::",
    "__gthread_",
    "__rust",
    "__rdl_",
    "operator new",
    "runtime.",
    "syscall.",
    "sync.",
    "internal/",
    "time.Sleep",
    "pthread_",
    "__pthread_",
];
/// The source folders of the standard libraries' templates and generics, which are compiled into the program itself.
const LIBRARY_FOLDERS: [&str; 4] = ["/rustc/", "/rust/deps/", "/usr/include/", "/usr/lib/gcc/"];

/// Whether a frame is the program's own: not the kernel's, a marker, or a part of its language's runtime or library.
/// `bare` is the frame's name without parameters or generic arguments.
pub fn is_own_code(frame: &Frame, bare: &str) -> bool {
    let is_library_file = |name: &str| is_c_runtime(name) || LIBRARY_FILES.iter().any(|it| name.starts_with(it));
    matches!(frame.kind, FrameKind::User | FrameKind::Inline)
        && bare != "_start"
        && !frame.object.as_deref().is_some_and(is_library_file)
        && !frame.source_file.as_deref().is_some_and(|file| LIBRARY_FOLDERS.iter().any(|it| file.starts_with(it)))
        && !is_library_scope(bare)
        && !is_method_of_primitive(&frame.name)
}

fn is_library_scope(name: &str) -> bool {
    LIBRARY_SCOPES.iter().any(|scope| name.starts_with(scope))
}

/// Whether a name is a standard method of a Rust primitive, such as `<str>::find` or `<u64 as
/// core::fmt::Display>::fmt`.
fn is_method_of_primitive(name: &str) -> bool {
    let Some((inside, _)) = name.strip_prefix('<').and_then(|rest| rest.split_once('>')) else { return false };
    let (subject, implemented) = inside.split_once(" as ").unzip();
    !subject.unwrap_or(inside).contains("::") && implemented.is_none_or(is_library_scope)
}

/// How many frames of a stack, from the root, are worth showing. Off a CPU the kernel's frames are left out, since they
/// are the same in every wait.
pub fn significant_depth<'a>(
    mut frames: impl DoubleEndedIterator<Item = &'a Frame> + ExactSizeIterator,
    activity: &Activity,
) -> usize {
    let all = frames.len();
    match activity {
        Activity::OnCpu => all,
        _ => frames
            .rposition(|frame| matches!(frame.kind, FrameKind::User | FrameKind::Inline))
            .map_or(all, |last| last + 1),
    }
}

#[test]
fn the_standard_library_is_told_from_the_program() {
    let is_own = |name: &str, source_file: Option<&str>| {
        let (source_file, kind) = (source_file.map(str::to_owned), FrameKind::User);
        let frame = Frame { name: name.into(), symbol: None, object: None, source_file, line: None, kind };
        is_own_code(&frame, &crate::internal::names::bare_name(name))
    };
    for name in ["<app::Index as core::fmt::Display>::fmt", "<u64 as app::Key>::hash", "<app::Index>::fill", "main"] {
        assert!(is_own(name, None) && !is_own(name, Some("/rustc/59807616/library/core/src/fmt/num.rs")), "{name}");
    }
    for name in ["<u64 as core::fmt::Display>::fmt", "<str>::find", "std::vector<app::Row>::push_back(app::Row&&)"] {
        assert!(!is_own(name, None), "{name}");
    }
}
