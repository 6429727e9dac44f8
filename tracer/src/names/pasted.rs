//! Finds the function's name in what people paste: a line of a backtrace, or a name with an offset or a hash.

use super::demangle::{demangle, is_mangled};
use super::name::find_outside_brackets;

/// A pattern as it was typed, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub struct Pasted {
    /// A function's name or, before an offset, perhaps a file's.
    pub name: String,
    /// The number in `name+0x1a`.
    pub offset: Option<u64>,
    /// The last segment of a legacy Rust name, such as `h0123456789abcdef`.
    pub hash: Option<String>,
}

impl Pasted {
    pub fn parse(text: &str) -> Self {
        let text = text.trim();
        let frame = glibc_frame(text).unwrap_or_else(|| frame_name(text).unwrap_or(text).to_owned());
        let (name, offset) = split_offset(&frame).map_or((&*frame, None), |(name, offset)| (name, Some(offset)));
        let (name, hash) = split_hash(name).map_or((name, None), |(name, hash)| (name, Some(hash.to_owned())));
        Self { name: unescape_rust(name), offset, hash }
    }
}

/// The function in a line of a backtrace by gdb, a sanitizer, Rust, Go or perf. `None` for any other text.
pub fn frame_name(line: &str) -> Option<&str> {
    let line = line.trim();
    if let Some(creator) = line.strip_prefix("created by ") {
        return Some(creator.split_once(" in goroutine ").map_or(creator, |(name, _)| name));
    }
    let (first, rest) = first_word(line)?;
    let is_number = |word: &str| word.parse::<u32>().is_ok();
    if first.strip_prefix('#').or(first.strip_suffix(':')).is_some_and(is_number) {
        let rest = first_word(rest).filter(|(word, _)| hex(word).is_some()).map_or(rest, |(_, rest)| rest);
        return Some(without_place(rest.strip_prefix("in ").or(rest.strip_prefix("- ")).unwrap_or(rest)));
    }
    // perf prints a bare address before the name, and the file after it.
    let named = if u64::from_str_radix(first, 16).is_ok() { rest } else { line };
    let (name, file) = named.rsplit_once(" (")?;
    (file.starts_with('/') && file.ends_with(')') || file == "inlined)").then_some(name)
}

fn first_word(text: &str) -> Option<(&str, &str)> {
    text.split_once(char::is_whitespace).map(|(word, rest)| (word, rest.trim_start()))
}

/// Drops what follows the name in a frame: gdb's arguments, and the source line or the file.
fn without_place(text: &str) -> &str {
    let name = &text[..find_outside_brackets(text, &[" ("])];
    let is_place =
        |word: &str| word.starts_with('/') || word.rsplit_once(':').is_some_and(|it| it.1.parse::<u32>().is_ok());
    name.rsplit_once(' ').filter(|(_, last)| is_place(last)).map_or(name, |(name, _)| name)
}

/// glibc's `backtrace_symbols` prints `FILE(NAME+0x1a) [ADDRESS]`, or `FILE(+0x1a) [ADDRESS]` where it knows no name.
fn glibc_frame(line: &str) -> Option<String> {
    let (frame, address) = line.strip_suffix(']')?.rsplit_once('[')?;
    let (file, inside) = frame.trim_end().strip_suffix(')').filter(|_| hex(address).is_some())?.split_once('(')?;
    Some(if inside.starts_with('+') { format!("{file}{inside}") } else { inside.to_owned() })
}

fn hex(word: &str) -> Option<u64> {
    let digits = word.strip_prefix("0x").or(word.strip_prefix("0X")).filter(|digits| !digits.starts_with('+'))?;
    u64::from_str_radix(digits, 16).ok()
}

/// Splits `name+0x1a`, the kernel's `name+0x1a/0x40`, bpftrace's `name+26` and gdb's `<name+26>`.
fn split_offset(text: &str) -> Option<(&str, u64)> {
    let text = text.strip_prefix('<').and_then(|inside| inside.strip_suffix('>')).unwrap_or(text);
    let (name, number) = text.rsplit_once('+').map(|(name, number)| (name.trim_end(), number.trim_start()))?;
    let number = number.split_once('/').filter(|(_, size)| hex(size).is_some()).map_or(number, |(number, _)| number);
    Some((name, hex(number).or(number.parse().ok())?)).filter(|_| !name.is_empty())
}

fn split_hash(text: &str) -> Option<(&str, &str)> {
    // A symbol that LLVM has made global ends in `.llvm.N`, which c++filt prints as a clone's suffix.
    let text = [" [clone .llvm.", ".llvm."].iter().find_map(|it| text.split_once(it)).map_or(text, |(name, _)| name);
    let (name, hash) = text.rsplit_once("::")?;
    let is_hash =
        hash.strip_prefix('h').is_some_and(|it| it.len() == 16 && it.bytes().all(|it| it.is_ascii_hexdigit()));
    (is_hash && !name.is_empty()).then_some((name, hash))
}

/// A C++ demangler reads a legacy Rust symbol, but leaves its escapes: `Peer$LT$T$GT$::run`. This puts the symbol
/// together again, with any hash, for Rust's demangler.
fn unescape_rust(name: &str) -> String {
    if is_mangled(name) || !["$LT$", "$u7b$"].iter().any(|escape| name.contains(escape)) {
        return name.to_owned();
    }
    let segments: String = name.split("::").map(|segment| format!("{}{segment}", segment.len())).collect();
    Some(demangle(&format!("_ZN{segments}17h0123456789abcdefE")))
        .filter(|name| !is_mangled(name))
        .unwrap_or_else(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::Pasted;

    #[test]
    fn the_name_is_found_in_each_tools_frame() {
        let frames = [
            ("#3  0x00007f1c in db::Get (this=0x1, key=\"a (b\") at db.cc:12", "db::Get"),
            ("#0  db::Get(int) const () from /lib/libdb.so", "db::Get(int) const"),
            ("#1  0x1c in Less::operator() (this=0x1) at a.h:3", "Less::operator()"),
            ("    #1 0x4f2a in db::Get(int, long) /src/db.cc:12:3", "db::Get(int, long)"),
            ("#2 0x4f2a in main (/bin/app+0x4f2a)", "main"),
            ("  12: <a::B as c::D>::run", "<a::B as c::D>::run"),
            ("   3:     0x55d0 - app::run::h0123456789abcdef", "app::run"),
            ("app::run::h0123456789abcdef.llvm.123+0x1a", "app::run"),
            ("_$LT$a..B$u20$as$u20$c..D$GT$::run::_$u7b$$u7b$closure$u7d$$u7d$", "<a::B as c::D>::run::{{closure}}"),
            ("\t    55d0a1 db::Get+0x1a (/usr/bin/app)", "db::Get"),
            ("/usr/sbin/app(handle_signal+0x2e)[0x55d0]", "handle_signal"),
            ("/usr/sbin/app(+0x2e) [0x55d0]", "/usr/sbin/app"),
            ("created by main.(*Pool).Start in goroutine 1", "main.(*Pool).Start"),
            ("<work+26>", "work"),
            ("work+0x1a/0x40", "work"),
            ("operator++0x1a", "operator+"),
            ("libstdc++.so.6+0x1a", "libstdc++.so.6"),
        ];
        for (frame, name) in frames {
            assert_eq!(Pasted::parse(frame).name, name, "in {frame}");
        }
        for plain in ["operator+", "operator++(int)", "add (int)", "face (long)", "f<1+2>", "<T as U>::f<V>", "a::hash"]
        {
            assert_eq!(Pasted::parse(plain), Pasted { name: plain.to_owned(), offset: None, hash: None });
        }
    }
}
