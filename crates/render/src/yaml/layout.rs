//! Where in its text each part of a document is.

use super::events::{Event, Events};
use super::scalar::Scalar;

/// A value's bytes, less its anchor and tag.
pub(super) struct Node {
    pub(super) start: usize,
    pub(super) end: usize,
    /// Whether it is a map or a list in brackets.
    pub(super) flow: bool,
    /// The entries of a map or a list. An alias has none.
    pub(super) entries: Vec<Entry>,
}

pub(super) struct Entry {
    /// `None` in a list, and for `<<`.
    pub(super) key: Option<String>,
    /// Where its key or its dash is.
    pub(super) start: usize,
    pub(super) value: Node,
}

/// The layout of a document that has been parsed, and so is within the limits.
pub(super) fn layout(text: &str) -> Option<Node> {
    let mut events = Events::new(text, 1);
    let (event, _) = events.next().ok()?;
    node(text, &mut events, event)
}

fn node(text: &str, events: &mut Events, event: Event) -> Option<Node> {
    let span = events.span.clone();
    let mut written = text.get(span.clone())?;
    while written.starts_with(['&', '!']) {
        written = written.trim_start_matches(|c: char| !c.is_whitespace()).trim_start();
    }
    let start = span.end - written.len();
    let mut found = Node { start, end: start + written.trim_end().len(), flow: false, entries: Vec::new() };
    let is_map = matches!(event, Event::MappingStart { .. });
    if !is_map && !matches!(event, Event::SequenceStart { .. }) {
        return Some(found);
    }
    found.flow = written.ends_with(['{', '[']);
    loop {
        let (mut event, _) = events.next().ok()?;
        let (mut start, mut key) = (events.span.start, None);
        match event {
            Event::End if found.flow => return Some(Node { end: events.span.end, ..found }),
            Event::End => return Some(Node { start: found.entries.first()?.start, ..found }),
            Event::StreamEnd => return None,
            Event::Scalar { tag, text, plain, .. } if is_map => {
                key = Scalar::new(text, plain, tag.as_deref()).ok()?.into_key().ok().filter(|key| key != "<<");
                (event, _) = events.next().ok()?;
            }
            _ if is_map => return None,
            _ if !found.flow => start = dash_before(text, start)?,
            _ => {}
        }
        let value = node(text, events, event)?;
        found.end = value.end;
        found.entries.push(Entry { key, start, value });
    }
}

/// The dash of the item that starts at `start`. Only comments can be between them.
fn dash_before(text: &str, start: usize) -> Option<usize> {
    let mut end = start;
    loop {
        let line = text[..end].rfind('\n').map_or(0, |at| at + 1);
        match text[line..end].split('#').next()?.rfind('-') {
            Some(at) => return Some(line + at),
            None => end = line.checked_sub(1)?,
        }
    }
}
