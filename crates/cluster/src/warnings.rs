//! The warnings that come with the API server's answers, such as for a deprecated version.

use std::cell::RefCell;
use std::collections::BTreeSet;

use http::HeaderMap;
use mooring_core::mask::Mask;

tokio::task_local! {
    static HEARD: RefCell<BTreeSet<String>>;
}

/// Does `work`, and also returns the warnings that its requests got, masked.
pub async fn with_warnings<T>(mask: &Mask, work: impl Future<Output = T>) -> (T, Vec<String>) {
    let listen =
        async { (work.await, HEARD.with(|heard| heard.borrow().iter().map(|text| mask.show(text, 900)).collect())) };
    HEARD.scope(RefCell::default(), listen).await
}

pub(crate) fn hear(headers: &HeaderMap) {
    // Each is `299 - "text"`, with the escapes of a JSON string.
    let text =
        |value: &http::HeaderValue| serde_json::from_slice::<String>(value.as_bytes().strip_prefix(b"299 - ")?).ok();
    let _ = HEARD
        .try_with(|heard| heard.borrow_mut().extend(headers.get_all(http::header::WARNING).iter().filter_map(text)));
}
