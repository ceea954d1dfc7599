//! The objects in a source's namespaces that no source, controller or tool manages.

use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::{GitSource, Mode, ObjectRef};
use mooring_core::id::ObjectId;

use super::parts::{button, empty, object_name, when_read};
use super::toolbar::{nothing_found, paged, toolbar};
use crate::actions::Action;
use crate::app::App;
use crate::location::Location;

const PAGE: usize = 100;

pub(super) fn tab(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    when_read(&app.unmanaged_objects(source), "the source's namespaces", |all| list(app, location, source, all))
}

fn list(app: &App, location: &Location, source: &GitSource, all: &[ObjectRef]) -> Markup {
    let found =
        Vec::from_iter(all.iter().filter(|object| location.matches_search(|| ObjectId::from(*object).to_string())));
    let (shown, pages) = paged(location, &found, PAGE);
    html! {
        @if all.is_empty() {
            (empty("Nothing is unmanaged", html! { "All that you may list in this source's namespaces comes from Git, a controller or another deploy tool." }))
        } @else {
            p.faint.lead { "These are in the source's namespaces, and come from no source, controller or deploy tool. Mooring leaves them alone." }
            (toolbar(location, "Search objects", 0, &[]))
            @if found.is_empty() { (nothing_found(location)) } @else {
                table.rows.unmanaged { tbody { @for object in shown {
                    tr data-key=(ObjectId::from(*object).argument()) {
                        th scope="row" tabindex="-1" data-row { (object_name(object)) }
                        td { div.actions {
                            (button(app, source, (Action::Accept, "Take into Git…"), Some(object)))
                            @if source.spec.mode != Mode::Observe { (button(app, source, (Action::Reject, "Delete…"), Some(object))) }
                        } }
                    }
                } } }
                (pages)
            }
        }
    }
}
