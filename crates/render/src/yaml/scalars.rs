//! Going through a document's scalars without building it.

use super::events::{Event, Events};
use super::too_deep;
use crate::error::AtLine;
use crate::limits;

/// One step on the way to a value.
pub(crate) enum Step {
    Key(String),
    Index(usize),
    /// In a map, before the next key.
    BetweenEntries,
}

/// Calls `take` with the path and the text of each scalar that is no key. An alias counts as an empty one.
pub(crate) fn scalars(text: &str, take: &mut dyn FnMut(&[Step], String)) -> Result<(), AtLine> {
    let (mut events, mut path) = (Events::new(text, 1), Vec::new());
    loop {
        let (event, line) = events.next()?;
        match (event, path.last_mut()) {
            (Event::StreamEnd, _) => return Ok(()),
            (Event::Scalar { text, .. } | Event::Alias(text), Some(step @ Step::BetweenEntries)) => {
                *step = Step::Key(text);
                continue;
            }
            (Event::Scalar { text, .. }, _) => take(&path, text),
            (Event::Alias(_), _) => take(&path, String::new()),
            (Event::End, _) => drop(path.pop()),
            (start, _) => {
                path.push(if matches!(start, Event::SequenceStart { .. }) {
                    Step::Index(0)
                } else {
                    Step::BetweenEntries
                });
                if path.len() > limits::DEPTH {
                    return Err(AtLine(line, too_deep()));
                }
                continue;
            }
        }
        match path.last_mut() {
            Some(Step::Index(index)) => *index += 1,
            Some(step) => *step = Step::BetweenEntries,
            None => {}
        }
    }
}
