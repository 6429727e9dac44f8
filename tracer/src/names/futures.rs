//! How compilers name the parts of an async function.

use super::legacy_hash_end;

/// A function that the compiler splits off a C++ coroutine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoroutinePart {
    Resume,
    Destroy,
}

pub fn is_rust_symbol(symbol: &str) -> bool {
    symbol.starts_with("_R") || legacy_hash_end(symbol).is_some()
}

/// The function around a Rust closure, given the closure's demangled name. A poll function is named like one.
pub fn async_function_of(name: &str) -> Option<&str> {
    let name = name.split(" [clone ").next()?;
    let (function, last) = name.rsplit_once("::{")?;
    (last == "{closure}}" || last.starts_with("closure#") && last.ends_with('}')).then_some(function)
}

/// The type that Rust's drop glue of this demangled name drops.
pub fn dropped_type(name: &str) -> Option<&str> {
    let arguments = name.split(" [clone ").next()?.strip_prefix("core::ptr::drop_in_place")?;
    arguments.trim_start_matches("::").strip_prefix('<')?.strip_suffix('>')
}

/// For a part of a C++ coroutine, the symbol of the coroutine itself, and which part it is.
pub fn coroutine_part(symbol: &str) -> Option<(&str, CoroutinePart)> {
    let (stem, suffix) =
        symbol.strip_suffix(".cold").unwrap_or(symbol).rsplit_once('.').filter(|_| symbol.starts_with("_Z"))?;
    let part = match suffix {
        "resume" | "actor" => CoroutinePart::Resume,
        "destroy" | "cleanup" => CoroutinePart::Destroy,
        _ => return None,
    };
    // gcc's parts take a pointer to the frame, whose type is named after the coroutine's symbol. A length precedes it.
    let Some((before, _)) = stem.rsplit_once(".Frame") else { return Some((stem, part)) };
    let has_length = |&at: &usize| before[..at].ends_with(&(before.len() - at + ".Frame".len()).to_string());
    Some((&before[before.match_indices("_Z").map(|(at, _)| at).find(has_length)?..], part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_async_functions_lead_back_to_them() {
        let gcc = "_Z10fetch_rowsPZ10fetch_rowsiE21_Z10fetch_rowsi.Frame.actor";
        assert_eq!(coroutine_part(gcc), Some(("_Z10fetch_rowsi", CoroutinePart::Resume)));
        assert_eq!(coroutine_part("_Z10fetch_rowsi.destroy"), Some(("_Z10fetch_rowsi", CoroutinePart::Destroy)));
        assert_eq!(coroutine_part("_Z10fetch_rowsi.part.0"), None);
        for poll in ["shop::order::{{closure}}", "shop::order::{closure#0}"] {
            assert_eq!(async_function_of(poll), Some("shop::order"));
            assert_eq!(dropped_type(&format!("core::ptr::drop_in_place<{poll}>")), Some(poll));
            assert_eq!(async_function_of(&format!("core::ptr::drop_in_place<{poll}>")), None);
        }
    }
}
