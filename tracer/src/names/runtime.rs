//! Tells the C runtime from a program's own code.

/// Whether a file of this name is the C library, or its loader.
pub fn is_c_runtime(name: &str) -> bool {
    ["libc.so", "libc-2", "libpthread", "ld-linux", "ld-2", "ld-musl", "libc.musl"]
        .iter()
        .any(|start| name.starts_with(start))
}

/// Whether a function is in a package that is to a Go program what the C library is to others.
pub(crate) fn is_in_go_runtime(name: &str) -> bool {
    ["time.Sleep", "runtime.", "runtime/internal/", "internal/", "sync.", "syscall."]
        .iter()
        .any(|it| name.starts_with(it))
}
