//! Parses a demangled name into its path segments. Patterns are parsed the same way, so that the two can be compared
//! segment by segment.

/// Longest first, so that `<<=` is not read as `<`.
const OPERATORS: [&str; 39] = [
    "<=>", "<<=", ">>=", "->*", "()", "[]", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--", "->", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<", ">", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "=", ",",
];
/// Limits recursion, since a Rust name can nest one `impl` inside the type of another without end.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct PathSegment<'a> {
    /// The separator before the segment: `::`, `.` or `/`.
    pub separator: &'a str,
    pub base: &'a str,
    /// Template or generic arguments, with their brackets.
    pub arguments: &'a str,
    /// The parameter list, with its parentheses.
    pub parameters: &'a str,
    /// `const`, `&&` and the like, after the parameters.
    pub qualifiers: &'a str,
    /// The segment is a Go pointer receiver, `(*T)`.
    pub is_pointer: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Name<'a> {
    /// For `<Foo as Iterator>::next`, this is `Foo` and `next`.
    pub path: Vec<PathSegment<'a>>,
    /// For `<Foo as Iterator>::next`, this is `Iterator` and `next`. Empty outside a trait's implementation.
    pub trait_path: Vec<PathSegment<'a>>,
}

pub fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Removes all spaces but those that separate two words.
pub fn strip_spaces(text: &str) -> String {
    let mut compact = String::with_capacity(text.len());
    for piece in text.split_whitespace() {
        if compact.ends_with(is_word) && piece.starts_with(is_word) {
            compact.push(' ');
        }
        compact.push_str(piece);
    }
    compact
}

/// Where the first of `needles` starts outside all brackets, or the length of `text`.
pub fn find_outside_brackets(text: &str, needles: &[&str]) -> usize {
    let (bytes, mut depth) = (text.as_bytes(), 0_usize);
    for (at, &byte) in bytes.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_alphanumeric()) {
        if depth == 0 && needles.iter().any(|needle| bytes[at..].starts_with(needle.as_bytes())) {
            return at;
        }
        match byte {
            b'<' | b'>' if is_operator_sign(&bytes[..at], byte) => {}
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    text.len()
}

fn is_operator_sign(before: &[u8], sign: u8) -> bool {
    let repeated = before.strip_suffix(&[sign]).unwrap_or(before);
    repeated.ends_with(b"operator") || sign == b'>' && (before.ends_with(b"-") || before.ends_with(b"operator<="))
}

/// `text` starts with an opening bracket. Splits it after the matching closing bracket.
fn split_group(text: &str) -> (&str, &str) {
    let inside = find_outside_brackets(&text[1..], &[")", "]", "}", ">"]);
    // The `>` in the `->` of a Rust function type is not a closing bracket.
    let mut end = 1 + inside;
    while text[..end].ends_with('-') && end < text.len() {
        end += 1 + find_outside_brackets(&text[end + 1..], &[")", "]", "}", ">"]);
    }
    text.split_at((end + 1).min(text.len()))
}

impl<'a> Name<'a> {
    /// Parses a C, C++ or Rust name that has been through [`strip_spaces`].
    pub fn native(text: &'a str) -> Self {
        Self::nested(text, 0)
    }

    fn nested(mut text: &'a str, depth: usize) -> Self {
        let mut name = Self::default();
        while !text.is_empty() {
            let length = if let Some(length) = operator_length(text) {
                length + find_outside_brackets(&text[length..], &["::"])
            } else {
                find_outside_brackets(text, &["::"])
            };
            name.push(&text[..length], depth);
            text = text.get(length + 2..).unwrap_or_default();
        }
        name
    }

    fn push(&mut self, text: &'a str, depth: usize) {
        if text.is_empty() || text == "(anonymous namespace)" {
            return;
        }
        if text.starts_with('<') && depth < MAX_DEPTH {
            let group = split_group(text).0;
            let inside = group[1..].strip_suffix('>').unwrap_or(&group[1..]);
            let implementation = inside.strip_prefix("impl").filter(|rest| !rest.starts_with(is_word));
            match (self.path.last_mut(), implementation) {
                (Some(last), None) => last.arguments = group,
                (_, Some(inside)) => match split_at_word(inside, "for") {
                    Some((implemented, subject)) => self.push_subject(subject, implemented, depth),
                    None => self.push_subject(inside, "", depth),
                },
                (None, None) => {
                    let (subject, implemented) = split_at_word(inside, "as").unwrap_or((inside, ""));
                    self.push_subject(subject, implemented, depth);
                }
            }
            return;
        }
        let segment = native_segment(text);
        self.path.push(segment);
        if !self.trait_path.is_empty() {
            self.trait_path.push(segment);
        }
    }

    fn push_subject(&mut self, subject: &'a str, implemented: &'a str, depth: usize) {
        let subject = subject.trim().trim_start_matches('&').trim_start_matches("mut ").trim_start_matches("dyn ");
        let subject = Self::nested(subject, depth + 1).path;
        // `module::<impl other::Type>::method` is a method of `other::Type`.
        if subject.len() > 1 {
            self.path.clear();
        }
        self.path.extend(subject);
        self.trait_path = Self::nested(implemented.trim(), depth + 1).path;
    }

    /// Parses a Go name, such as `net/http.(*Server).Serve`.
    pub fn go(text: &'a str) -> Self {
        let mut text = text.strip_suffix(".abi0").unwrap_or(text);
        let (mut path, mut separator) = (Vec::new(), "");
        while !text.is_empty() {
            let (piece, rest) = text.split_at(find_outside_brackets(text, &[".", "/", "::"]));
            let receiver = piece.strip_prefix('(').and_then(|piece| piece.strip_suffix(')'));
            let pointee = receiver.and_then(|receiver| receiver.strip_prefix('*'));
            let piece = pointee.or(receiver).unwrap_or(piece);
            // A panic prints the values of the parameters after the name, and `[...]` for any type arguments.
            let values = Some(find_outside_brackets(piece, &["("])).filter(|_| rest.is_empty() && piece.ends_with(')'));
            let piece = &piece[..values.filter(|&start| start > 0).unwrap_or(piece.len())];
            let (base, arguments) = piece.split_at(piece.find('[').unwrap_or(piece.len()));
            path.push(PathSegment {
                separator,
                base,
                arguments,
                is_pointer: pointee.is_some(),
                ..PathSegment::default()
            });
            (separator, text) = rest.split_at(if rest.starts_with("::") { 2 } else { rest.len().min(1) });
        }
        Self { path, trait_path: Vec::new() }
    }

    pub fn paths(&self) -> impl Iterator<Item = &[PathSegment<'a>]> {
        [&self.path[..], &self.trait_path[..]].into_iter().filter(|path| !path.is_empty())
    }

    /// The function's own name, without its scope.
    pub fn last_base(&self) -> &'a str {
        self.path.last().map_or("", |segment| segment.base)
    }
}

/// Splits around a keyword that stands outside all brackets.
fn split_at_word<'a>(text: &'a str, word: &str) -> Option<(&'a str, &'a str)> {
    let mut places = text.match_indices(word).map(|(at, _)| (&text[..at], &text[at + word.len()..]));
    places.find(|(before, after)| {
        let is_outside = || find_outside_brackets(&format!("{before}\0"), &["\0"]) == before.len();
        !before.ends_with(is_word) && !after.starts_with(is_word) && is_outside()
    })
}

/// The length of the `operator+` or `operator unsigned long` that `text` starts with.
fn operator_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("operator").filter(|rest| !rest.starts_with(is_word) && !rest.starts_with("::"))?;
    let length = match OPERATORS.iter().find(|sign| rest.starts_with(**sign)) {
        // Without its space, `operator< <T>` looks like a shift.
        Some(&"<<") if rest[2..].starts_with(is_word) => 1,
        Some(sign) => sign.len(),
        None => find_outside_brackets(rest, &["(", "[abi:"]),
    };
    Some("operator".len() + length)
}

fn native_segment(text: &str) -> PathSegment<'_> {
    let base_length = operator_length(text).unwrap_or_else(|| match text.starts_with(['(', '[', '{', '<']) {
        true => split_group(text).0.len(),
        false => text.find(['(', '[', '<']).unwrap_or(text.len()),
    });
    let (base, mut rest) = text.split_at(base_length);
    let mut segment = PathSegment { separator: "::", base, ..PathSegment::default() };
    while rest.starts_with(['(', '[', '<']) {
        let (group, after) = split_group(rest);
        match group.as_bytes()[0] {
            b'<' => segment.arguments = group,
            b'(' => segment.parameters = group,
            // An ABI tag, or a clone's suffix.
            _ => {}
        }
        rest = after;
    }
    segment.qualifiers = rest.split('[').next().unwrap_or_default();
    segment
}

/// A path as one string, and where each of its segments starts.
pub struct Rendered {
    pub text: String,
    pub starts: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameDetail {
    Bare,
    Arguments,
    Parameters,
    Qualifiers,
}

pub fn render(path: &[PathSegment], detail: NameDetail) -> Rendered {
    let (mut text, mut starts) = (String::with_capacity(128), Vec::with_capacity(path.len()));
    for segment in path {
        if !starts.is_empty() {
            text.push_str(segment.separator);
        }
        starts.push(text.len());
        let from = |least, part| if detail >= least { part } else { "" };
        let (open, close) = if segment.is_pointer { ("(*", ")") } else { ("", "") };
        text.extend([
            from(NameDetail::Arguments, open),
            segment.base,
            from(NameDetail::Arguments, segment.arguments),
            from(NameDetail::Arguments, close),
            from(NameDetail::Parameters, segment.parameters),
            from(NameDetail::Qualifiers, segment.qualifiers),
        ]);
    }
    Rendered { text, starts }
}
