//! Fields as the lines of a diff.

use mooring_api::{Change, DriftedField, DriftedObject};
use mooring_client::ToleratedObject;
use mooring_core::id::ObjectId;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::terminal::{BAD, FAINT, GOOD, Line, STRONG, WARY, ago};

const CONTEXT: usize = 2;

/// From the live side to the desired one.
pub(crate) fn to_desired(field: &DriftedField) -> Vec<Line> {
    lines(&field.path, field.live.as_deref(), field.desired.as_deref())
}

/// From the desired side to the live one, and who did it.
pub(crate) fn to_live(field: &DriftedField) -> Vec<Line> {
    let mut lines = lines(&field.path, field.desired.as_deref(), field.live.as_deref());
    let time = field.time.as_ref().map(|time| format!(", {} ({})", ago(time.0), time.0)).unwrap_or_default();
    let writer = Vec::from_iter(field.user.iter().chain(&field.manager).map(String::as_str)).join(" with ");
    lines.extend((!writer.is_empty()).then(|| (FAINT, format!("      by {writer}{time}"))));
    lines
}

pub(crate) fn drifted(object: &DriftedObject) -> Vec<Line> {
    let what = match (&object.corrected_at, object.change) {
        (None, Change::Missing) => "is missing".to_owned(),
        (None, Change::Modified) => "differs from Git".to_owned(),
        (Some(time), Change::Missing) => format!("was deleted, and created again {}", ago(time.0)),
        (Some(time), Change::Modified) => format!("was edited, and put back {}", ago(time.0)),
    };
    let mut lines = vec![(STRONG, format!("{} {what}", ObjectId::from(&object.object)))];
    let deleter = object.user.as_ref().filter(|_| object.change == Change::Missing);
    lines.extend(deleter.map(|user| (FAINT, format!("      deleted by {user}"))));
    lines.extend(object.fields.iter().flat_map(to_live));
    lines.extend(object.more_fields.map(|more| (FAINT, format!("    and {more} more fields"))));
    lines.extend(object.message.as_ref().map(|message| (WARY, format!("    {message}"))));
    lines
}

pub(crate) fn tolerated(object: &ToleratedObject) -> Vec<Line> {
    let head = (STRONG, format!("{} has these differences, which are no drift", ObjectId::from(&object.object)));
    [head].into_iter().chain(object.fields.iter().flat_map(to_live)).collect()
}

pub(crate) fn added(object: &Value) -> Vec<Line> {
    mooring_render::to_yaml(object).lines().map(|line| (GOOD, format!("+   {line}"))).collect()
}

fn lines(path: &str, before: Option<&str>, after: Option<&str>) -> Vec<Line> {
    if ![before, after].into_iter().flatten().any(|text| text.contains('\n')) {
        let line = |style, sign, text: Option<&str>| {
            Some((style, format!("{sign}   {path}: {}", if text?.is_empty() { "\"\"" } else { text? })))
        };
        return [line(BAD, '-', before), line(GOOD, '+', after)].into_iter().flatten().collect();
    }
    let mut config = TextDiff::configure();
    let diff = config
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(before.unwrap_or_default(), after.unwrap_or_default());
    let mut lines = vec![(FAINT, format!("    {path}:"))];
    for (index, group) in diff.grouped_ops(CONTEXT).iter().enumerate() {
        lines.extend((index > 0).then(|| (FAINT, "      …".to_owned())));
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let style = match change.tag() {
                ChangeTag::Delete => BAD,
                ChangeTag::Insert => GOOD,
                ChangeTag::Equal => FAINT,
            };
            lines.push((
                style,
                format!("{}     {}", change.tag(), change.value().trim_end_matches('\n').replace('\t', "    ")),
            ));
        }
    }
    lines
}
