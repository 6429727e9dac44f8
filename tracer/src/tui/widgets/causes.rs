//! The comparison with typical calls, in words.

use ratatui::style::Style;

use super::canvas::{Canvas, width_of, wrap};
use super::{Scene, split};
use crate::internal::tui::state::Pane;
use crate::internal::tui::theme::{FAINT, PLAIN, SELECTED, STRONG};
use crate::internal::words::{percent, plural};

const INDENT: u16 = 7;

/// How much is said of each cause.
#[derive(Clone, Copy, PartialEq)]
enum Length {
    Full,
    /// A line for its stack, one for its waker, and one for the end of the chain.
    Abridged,
    WithoutWaker,
}

/// For each line: the share at its left, which may be empty, its text and its style.
type CauseLines = Vec<(String, String, Style)>;

/// With the focus, the pane scrolls and shows everything. Without it, causes are abridged so that all of them fit.
fn length(scene: &Scene) -> Length {
    let fits = |length: &Length| lines(scene, *length).len() < scene.model.panes.causes.height.into();
    match scene.has_focus(Pane::Causes) {
        true => Length::Full,
        false => [Length::Full, Length::Abridged].into_iter().find(fits).unwrap_or(Length::WithoutWaker),
    }
}

fn lines(scene: &Scene, length: Length) -> CauseLines {
    let (causes, mut lines) = (&scene.model.causes, Vec::new());
    let width = scene.model.panes.causes.width.saturating_sub(INDENT);
    let mut add = |mut share: String, text: &str, style| {
        lines.extend(wrap(text, width).into_iter().map(|line| (std::mem::take(&mut share), line, style)));
    };
    for cause in &causes.causes {
        add(percent(cause.share), &cause.summary, STRONG);
        let is_shown = |&(at, _): &(usize, _)| match length {
            Length::Full => true,
            Length::Abridged => at < 2 || at + 1 == cause.location.len(),
            Length::WithoutWaker => at == 0,
        };
        for (_, sentence) in cause.location.iter().enumerate().filter(is_shown) {
            add(
                String::new(),
                &if length == Length::Full { sentence.clone() } else { abridge(sentence, width) },
                PLAIN,
            );
        }
    }
    causes.caveats.iter().for_each(|caveat| add(String::new(), caveat, FAINT));
    lines
}

/// Fits a sentence that ends in a chain of frames into `width`, by dropping the kernel's frames and all scopes, and
/// then the outer frames.
fn abridge(sentence: &str, width: u16) -> String {
    if width_of(sentence) <= width {
        return sentence.into();
    }
    let sentence = sentence.split(" > kernel: ").next().unwrap_or(sentence);
    let (lead, chain) = sentence.split_at(sentence.rfind(" in ").map_or(0, |at| at + " in ".len()));
    let links: Vec<&str> = chain.split(" > ").map(|link| link.rsplit("::").next().unwrap_or(link)).collect();
    let from = |first: usize| format!("{lead}{}{}", if first > 0 { "… > " } else { "" }, links[first..].join(" > "));
    (0..links.len()).map(from).find(|text| width_of(text) <= width).unwrap_or_else(|| from(links.len() - 1))
}

pub fn furthest_scroll(scene: &Scene) -> usize {
    (lines(scene, length(scene)).len() + 1).saturating_sub(scene.model.panes.causes.height.into())
}

pub fn draw(scene: &Scene, canvas: &mut Canvas) {
    let (length, furthest) = (length(scene), furthest_scroll(scene));
    let scroll = if scene.state.popup.is_some() { 0 } else { scene.state.scroll.min(furthest) };
    let more = if scroll < furthest { format!(", ↓{}", furthest - scroll) } else { String::new() };
    let abridged = if length == Length::Full { "" } else { ", abridged" };
    let remark = format!("{}{abridged}{more}", plural(scene.model.causes.samples, "sample"));
    let title = format!("how calls of {} differ from typical ones", split::range_label(scene));
    canvas.title(&title, &remark, scene.has_focus(Pane::Causes));
    for (y, (share, text, style)) in (1..canvas.height).zip(lines(scene, length).into_iter().skip(scroll)) {
        canvas.write_before(INDENT - 2, y, &share, SELECTED.bold());
        canvas.write(INDENT, y, &text, style);
    }
}

#[test]
fn an_abridged_chain_keeps_its_lead_and_its_last_frames() {
    let stack = "Db::write > Db::log > File::sync > fdatasync > kernel: ext4_sync_file > … > bit_wait";
    assert_eq!(abridge(stack, 100), stack);
    assert_eq!(abridge(stack, 40), "write > log > sync > fdatasync");
    assert_eq!(abridge(stack, 25), "… > sync > fdatasync");
    assert_eq!(
        abridge("woken by thread a in Db::flush > Db::wake > signal", 38),
        "woken by thread a in … > wake > signal"
    );
}
