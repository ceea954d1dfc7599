//! Search, filters and pagination.

use maud::{Markup, html};

use super::parts::{Tone, icon};
use crate::location::Location;

/// A filter's tone, its name, and the number of matching rows.
pub(super) type Filter = (Tone, &'static str, usize);

/// The search box and the filters. A filter without matches is hidden, unless it is selected.
pub(super) fn toolbar(location: &Location, hint: &str, total: usize, filters: &[Filter]) -> Markup {
    let chip = |only: &str, label: Markup| {
        let there = Location { only: only.to_owned(), page: 0, ..location.clone() };
        html! { a.chip href=(there.href()) data-key=(only) aria-current=[(location.only == only).then_some("true")] { (label) } }
    };
    html! {
        div.toolbar data-key="toolbar" {
            form role="search" {
                input #search data-key="search" type="search" name="search" value=(location.search) placeholder=(hint) aria-label=(hint) autocomplete="off" spellcheck="false";
                @for (name, value) in location.parts().filter(|(name, _)| !["search", "page"].contains(name)) {
                    input type="hidden" name=(name) value=(value);
                }
            }
            @if !filters.is_empty() {
                nav aria-label="Filters" {
                    (chip("", html! { "All " b { (total) } }))
                    @for (tone, name, count) in filters.iter().filter(|(_, name, count)| *count > 0 || location.only == *name) {
                        (chip(name, html! { (icon(*tone)) (name) " " b { (count) } }))
                    }
                }
            }
        }
    }
}

/// Returns the items on the current page, and the links to the previous and next pages.
pub(super) fn paged<'a, T>(location: &Location, all: &'a [T], size: usize) -> (&'a [T], Markup) {
    let last = all.len().saturating_sub(1) / size;
    let page = location.page.min(last);
    let (start, end) = (page * size, all.len().min((page + 1) * size));
    let to = |page| Location { page, ..location.clone() }.href();
    let links = html! {
        @if last > 0 {
            nav.pages aria-label="Pages" {
                @if page > 0 { a href=(to(page - 1)) rel="prev" { "Previous" } }
                span { (start + 1) "–" (end) " of " (all.len()) }
                @if page < last { a href=(to(page + 1)) rel="next" { "Next" } }
            }
        }
    };
    (&all[start..end], links)
}

pub(super) fn nothing_found(location: &Location) -> Markup {
    let everything = Location { source: location.source.clone(), view: location.view, ..Location::default() };
    super::parts::empty("Nothing matches", html! { a href=(everything.href()) { "Clear the search and the filter." } })
}
