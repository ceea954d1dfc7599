//! The objects in a source's namespaces that no source, controller or tool manages.

use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::{GitSource, ObjectRef};
use mooring_client::UnmanagedReport;
use mooring_core::id::ObjectId;

use super::buttons::{Button, buttons};
use super::drift::can_reject;
use super::parts::{empty, gaps, object_name, when_read};
use super::toolbar::{nothing_found, paged, toolbar};
use crate::actions::Action;
use crate::app::App;
use crate::location::{Location, spellings};

const PAGE: usize = 100;

pub(super) fn tab(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    when_read(&app.unmanaged_objects(source), "the source's namespaces", |all| list(app, location, source, all))
}

fn list(app: &Arc<App>, location: &Location, source: &GitSource, report: &UnmanagedReport) -> Markup {
    let all = &report.objects;
    let found =
        Vec::from_iter(all.iter().filter(|object| location.matches_search(|| spellings(&(*object).into()).join(" "))));
    let (shown, pages) = paged(location, &found, PAGE);
    html! {
        (gaps("This list may be incomplete", &report.gaps))
        @if all.is_empty() {
            @let title = if report.gaps.is_empty() { "Nothing is unmanaged" } else { "Nothing was found among what you may list" };
            (empty(title, html! { "All that was listed in this source's namespaces comes from Git, a controller or another deploy tool." }))
        } @else {
            p.faint.lead { "These are in the source's namespaces, and come from no source, controller or deploy tool. Mooring leaves them alone." }
            (toolbar(location, "Search objects", 0, &[]))
            @if found.is_empty() { (nothing_found(location)) } @else {
                table.rows.unmanaged { tbody { @for object in shown {
                    tr data-key=(ObjectId::from(*object).argument()) {
                        th scope="row" tabindex="-1" data-row { (object_name(object)) }
                        td { div.actions { (buttons(app, source, actions(source, object))) } }
                    }
                } } }
                (pages)
            }
        }
    }
}

fn actions(source: &GitSource, object: &ObjectRef) -> impl Iterator<Item = Button> {
    let accept = (!ObjectId::from(object).kind.is_secret()).then(|| Button::new(Action::Accept, "Take into Git…"));
    accept
        .into_iter()
        .chain(can_reject(source).then(|| Button::new(Action::Delete, "Delete…")))
        .map(|button| button.on(object))
}
