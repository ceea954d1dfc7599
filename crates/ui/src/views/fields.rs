//! Two values of a field, side by side.

use maud::{Markup, html};
use mooring_api::DriftedField;
use similar::{ChangeTag, TextDiff};

use super::parts::{plain, utc_time};

/// The limits on lines per value, and on bytes per line. `mooring drift` prints values in full.
const LINES: usize = 400;
const LINE_BYTES: usize = 4096;

/// What the two values are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sides {
    /// Git's, and then the cluster's.
    Drifted,
    /// Git's, and then the cluster's before a correction.
    Corrected,
    /// The cluster's, and then the one that a revision would set.
    Planned,
}

pub(crate) fn fields(fields: &[DriftedField], meaning: Sides) -> Markup {
    let labels = match meaning {
        Sides::Drifted => ["Git", "Cluster"],
        Sides::Corrected => ["Git", "Cluster, before"],
        Sides::Planned => ["Now", "After"],
    };
    html! {
        @for field in fields {
            @let (desired, live) = (field.desired.as_deref(), field.live.as_deref());
            @let [left, right] = sides(if meaning == Sides::Planned { [live, desired] } else { [desired, live] });
            div.field {
                div.path { code { (plain(&field.path)) } @if meaning != Sides::Planned { (writer(field)) } }
                div.side.git { span.label { (labels[0]) } (left) }
                div.side.live { span.label { (labels[1]) } (right) }
            }
        }
    }
}

fn writer(field: &DriftedField) -> Markup {
    html! {
        span.faint {
            @match (&field.user, &field.manager) {
                (Some(user), Some(manager)) => { "by " b { (plain(user)) } " with " (plain(manager)) }
                (Some(name), None) | (None, Some(name)) => { "by " b { (plain(name)) } }
                (None, None) => "no tool is on record",
            }
            @if let Some(time) = &field.time { " at " time datetime=(time.0) { (utc_time(time.0)) } }
        }
    }
}

/// A side-by-side diff of two values. Unchanged lines far from any change are left out.
fn sides(values: [Option<&str>; 2]) -> [Markup; 2] {
    let all_end_in_newline = values.iter().flatten().all(|text| text.ends_with('\n'));
    let [git, live] = values.map(|value| match value {
        None => Vec::new(),
        Some(text) if all_end_in_newline => text.split_terminator('\n').collect(),
        Some(text) => text.split('\n').collect(),
    });
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(50)).diff_slices(&git, &live);
    // Masked values are equal on both sides, so there may be no changed lines. Everything is shown then.
    let groups =
        Some(diff.grouped_ops(3)).filter(|groups| !groups.is_empty()).unwrap_or_else(|| vec![diff.ops().to_vec()]);
    [(values[0], ChangeTag::Insert, git.len()), (values[1], ChangeTag::Delete, live.len())].map(|(value, other, total)| {
        let changes = groups.iter().flatten().flat_map(|op| diff.iter_changes(op)).filter(|change| change.tag() != other);
        let lines = Vec::from_iter(changes.take(LINES).map(|change| (if other == ChangeTag::Insert { change.old_index() } else { change.new_index() }.unwrap_or(0), change)));
        let gap = |from: usize, to: usize| html! { @if to > from { span.faint { "… " (mooring_core::text::count(to - from, "line")) } } };
        let next = |at: usize| at.checked_sub(1).map_or(0, |before| lines[before].0 + 1);
        html! {
            @if value.is_none() { em.faint { "not set" } } @else {
                pre {
                    @for (at, (number, change)) in lines.iter().enumerate() {
                        @let text = mooring_core::text::line(change.value(), LINE_BYTES);
                        (gap(next(at), *number))
                        @match change.tag() { ChangeTag::Equal => span { (text) }, ChangeTag::Delete => del { (text) }, ChangeTag::Insert => ins { (text) } }
                    }
                    (gap(next(lines.len()), total))
                }
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(desired: Option<&str>, live: &str) -> [String; 2] {
        sides([desired, Some(live)]).map(Markup::into_string)
    }

    #[test]
    fn only_the_lines_near_a_change_are_shown() {
        let lines: String = (0..100).map(|line| format!("{line}\n")).collect();
        let [git, live] = shown(Some(&lines), &lines.replace("50", "<b>"));
        let (before, after) = (
            r#"<pre><span class="faint">… 47 lines</span><span>47</span>"#,
            r#"<span>53</span><span class="faint">… 46 lines</span></pre>"#,
        );
        assert!(git.starts_with(before), "{git}");
        assert!(git.contains("<del>50</del>"), "{git}");
        assert!(git.ends_with(after), "{git}");
        assert!(live.starts_with(before), "{live}");
        assert!(live.contains("<ins>&lt;b&gt;</ins>"), "{live}");
        assert!(live.ends_with(after), "{live}");
    }

    #[test]
    fn what_is_absent_masked_or_invisible_is_told_apart() {
        assert_eq!(shown(None, ""), [r#"<em class="faint">not set</em>"#, "<pre><ins></ins></pre>"]);
        assert_eq!(shown(Some("***"), "***"), ["<pre><span>***</span></pre>"; 2]);
        assert_eq!(shown(Some("a"), "a\n")[1], "<pre><span>a</span><ins></ins></pre>");
        assert_eq!(shown(Some("a"), "a\u{202e}")[1], r"<pre><ins>a\u{202e}</ins></pre>");
    }
}
