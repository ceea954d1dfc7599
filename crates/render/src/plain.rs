//! Rendering a folder of plain manifests.

use std::collections::HashMap;

use mooring_core::manifest::{Document, Origin};
use mooring_core::mask::Mask;

use crate::error::{AtLine, Diagnostic, RenderError};
use crate::select::{Selected, Selection, select};
use crate::tree::Tree;
use crate::{file, limits, object};

/// What to render.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The folder or file, from the tree's root.
    pub path: String,
    /// Globs under `path`. If there are any, only what matches is read.
    pub include: Vec<String>,
    /// Globs under `path` for what is not read.
    pub exclude: Vec<String>,
}

/// The objects of a tree.
#[derive(Default)]
pub struct Rendered {
    /// The objects, in the order of their files.
    pub documents: Vec<Document>,
    /// What was skipped, and why.
    pub notes: Vec<Diagnostic>,
    /// The values of the Secrets among the objects.
    pub mask: Mask,
}

/// Reads the manifests under `options.path`.
pub fn render(tree: &dyn Tree, options: &Options) -> Result<Rendered, RenderError> {
    let Selection { files, notes, errors } = select(tree, options).map_err(|error| RenderError(vec![error]))?;
    let mut render = Render { rendered: Rendered { notes, ..Rendered::default() }, errors, bytes: 0 };
    for selected in &files {
        render.file(tree, selected);
        if let Some(excess) = render.excess() {
            render.errors.push(Diagnostic::at(
                &selected.name,
                0,
                format!("reading stops here: there are more than {excess}"),
            ));
            break;
        }
    }
    let Render { rendered, mut errors, .. } = render;
    let mut first = HashMap::new();
    for Document { id, origin, .. } in &rendered.documents {
        if let Some(other) = first.insert(id, origin) {
            errors.push(Diagnostic::new(origin.clone(), format!("{id} is also declared at {other}; keep one")));
        }
    }
    if errors.is_empty() { Ok(rendered) } else { Err(RenderError(errors)) }
}

struct Render {
    rendered: Rendered,
    errors: Vec<Diagnostic>,
    bytes: usize,
}

impl Render {
    fn excess(&self) -> Option<String> {
        match self {
            _ if self.errors.len() > limits::ERRORS => Some(format!("{} errors", limits::ERRORS)),
            _ if self.rendered.documents.len() > limits::OBJECTS => Some(format!("{} objects", limits::OBJECTS)),
            _ if self.bytes > limits::TOTAL_BYTES => Some(format!("{} of manifests", limits::mib(limits::TOTAL_BYTES))),
            _ => None,
        }
    }

    fn file(&mut self, tree: &dyn Tree, Selected { name, location }: &Selected) {
        let at = |AtLine(line, message)| Diagnostic::at(name, line, message);
        let too_large = || format!("is larger than {}; split it, or exclude it", limits::mib(limits::FILE_BYTES));
        let bytes = tree.read(location, limits::FILE_BYTES).map_err(|error| format!("cannot be read: {error}"));
        let bytes = match bytes.and_then(|bytes| bytes.ok_or_else(too_large)) {
            Ok(bytes) => bytes,
            Err(message) => return self.errors.push(at(AtLine(0, message))),
        };
        let file: std::sync::Arc<str> = name.as_str().into();
        let (mut strays, mut manifests) = (Vec::new(), false);
        let expanded = file::read(&bytes, &mut |document| {
            match document {
                Err(error) => self.errors.push(at(error)),
                Ok(document) if !object::resembles_manifest(&document.value) => strays.push(document.line),
                Ok(mut document) => {
                    manifests = true;
                    self.rendered.notes.extend(document.notes.drain(..).map(at));
                    object::unpack(document, name, &mut |line, found| {
                        self.add(Origin { file: file.clone(), line }, found)
                    });
                }
            }
            self.excess().is_none() && strays.len() <= limits::OBJECTS
        });
        self.bytes += bytes.len() + expanded;
        if manifests {
            let message = "this document has neither apiVersion nor kind; is the '---' above it misplaced?";
            self.errors.extend(strays.into_iter().take(limits::ERRORS).map(|line| at(AtLine::new(line, message))));
        } else if !strays.is_empty() {
            self.rendered.notes.push(at(AtLine::new(0, "skipped: it has neither apiVersion nor kind")));
        }
    }

    fn add(&mut self, origin: Origin, found: Result<serde_json::Value, String>) {
        let object = match found {
            Ok(object) => object,
            Err(message) => return self.errors.push(Diagnostic::new(origin, message)),
        };
        let document = Document::new(&object, origin.clone());
        if object::is_local(&object) {
            self.rendered
                .notes
                .push(Diagnostic::new(origin, format!("skipped: {} is local configuration", document.id)));
        } else if document.size() > limits::OBJECT_BYTES {
            let limit = limits::mib(limits::OBJECT_BYTES);
            self.errors.push(Diagnostic::new(origin, format!("{} is larger than {limit}", document.id)));
        } else {
            if document.id.kind.is_secret() {
                self.rendered.mask.add_secret(&object);
            }
            self.rendered.documents.push(document);
        }
    }
}
