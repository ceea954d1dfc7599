//! The HTTP routes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{Uri, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use maud::Markup;

use crate::app::App;
use crate::location::Location;
use crate::{actions, views};

/// The minimum time between two updates of a page.
const MIN_UPDATE_INTERVAL: Duration = Duration::from_millis(150);
/// A page is rendered again at least this often, since relative times change and cached results expire.
const MAX_UPDATE_INTERVAL: Duration = Duration::from_secs(1);

const STYLES: &str = concat!(
    include_str!("../page/styles/base.css"),
    include_str!("../page/styles/frame.css"),
    include_str!("../page/styles/controls.css"),
    include_str!("../page/styles/tables.css"),
    include_str!("../page/styles/source.css"),
    include_str!("../page/styles/drift.css"),
    include_str!("../page/styles/graph.css"),
    include_str!("../page/styles/narrow.css")
);

pub(crate) fn all(app: Arc<App>) -> Router {
    let asset = |kind: &'static str, body: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], body));
    Router::new()
        .route("/{token}", get(async |uri: Uri| Redirect::temporary(&format!("{}/", uri.path()))))
        .route("/{token}/", get(page))
        .route("/{token}/live", get(live))
        .route("/{token}/ask", post(actions::ask))
        .route("/{token}/confirm", post(actions::confirm))
        .route("/{token}/cancel", post(actions::cancel))
        .route("/{token}/page.js", asset("text/javascript; charset=utf-8", include_str!("../page/page.js")))
        .route("/{token}/page.css", asset("text/css; charset=utf-8", STYLES))
        .route("/{token}/icon.svg", asset("image/svg+xml", include_str!("../page/icon.svg")))
        .with_state(app)
}

async fn page(State(app): State<Arc<App>>, Query(location): Query<Location>) -> Markup {
    views::document(&app, &location)
}

/// Streams the page's content as server-sent events: once now, and again whenever it changes.
async fn live(State(app): State<Arc<App>>, Query(location): Query<Location>) -> impl IntoResponse {
    let start = (app.changes.subscribe(), app, location, String::new());
    let versions = futures::stream::unfold(start, async |(mut changes, app, location, shown)| {
        let mut pause = MIN_UPDATE_INTERVAL;
        loop {
            if !shown.is_empty() {
                tokio::time::sleep(pause).await;
                let _ = tokio::time::timeout(MAX_UPDATE_INTERVAL, changes.changed()).await;
            }
            let begun = Instant::now();
            // In a server-sent event, a carriage return would end the line.
            let content = views::content(&app, &location).into_string().replace('\r', "&#13;");
            if content != shown {
                return Some((Ok::<_, Infallible>(Event::default().data(&content)), (changes, app, location, content)));
            }
            // A change that this view does not show must not hold up the next one, which it may.
            pause = MIN_UPDATE_INTERVAL.min(begun.elapsed() * 10);
        }
    });
    Sse::new(versions).keep_alive(KeepAlive::default())
}
