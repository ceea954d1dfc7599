//! Carries out an action that the user has previewed and confirmed.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mooring_api::GitSource;
use mooring_client::{Offer, Rejection, Wish, id_of};
use mooring_core::id::ObjectId;
use mooring_core::text;
use serde_json::{Value, json};

use super::Failure;
use crate::app::App;
use crate::views::parts::utc_time;

/// How long to wait for the operator to act on a rejection.
const REJECT_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) enum ConfirmedAction {
    Reject(Rejection),
    /// Also contains the changes that the user was shown.
    Accept(Wish, Value),
    Approve(Offer),
    Pin(Option<String>),
    Hold,
    Release,
    Suspend(bool),
}

impl ConfirmedAction {
    pub(super) fn is_destructive(&self) -> bool {
        match self {
            Self::Approve(offer) => offer.plan.as_ref().is_none_or(|plan| plan.delete > 0),
            other => matches!(other, Self::Reject(_) | Self::Pin(Some(_))),
        }
    }

    /// Returns the message to show to the user.
    pub(super) async fn carry_out(
        self,
        app: &App,
        source: &GitSource,
        minutes: Option<u16>,
    ) -> Result<String, Failure> {
        let session = &app.session;
        let name = id_of(source).name;
        Ok(match self {
            Self::Reject(rejection) => reject(app, source, &rejection).await?,
            // The files may have been edited since the preview, so the changes are computed again and compared with it.
            Self::Accept(wish, shown) => {
                let mut tree = app.tree.clone().ok_or("there is no working tree")?;
                if json!(session.accept(source, &mut tree, &wish).await?) != shown {
                    return Err("the cluster or the working tree has changed meanwhile, so nothing was written; look at it again".into());
                }
                tree.save()
                    .map(|()| "Written. Nothing is committed: look at `git status`, then commit and push.".to_owned())?
            }
            Self::Approve(offer) => session.approve(source, &offer).await.map(|()| "Approved.".to_owned())?,
            Self::Pin(revision) => {
                session.pin(source, revision.as_deref()).await?;
                revision.map_or(format!("{name} follows Git again."), |revision| {
                    format!("{name} is pinned to {}.", mooring_core::release::short_name(&revision))
                })
            }
            Self::Hold => {
                let end = Timestamp::now()
                    .checked_add(SignedDuration::from_mins(minutes.ok_or("no duration is given")?.into()))?;
                session
                    .hold(source, None, Some(end))
                    .await
                    .map(|()| format!("{name} is on hold until {}.", utc_time(end)))?
            }
            Self::Release => {
                session.hold(source, None, None).await.map(|()| format!("The hold on {name} has ended."))?
            }
            Self::Suspend(suspend) => {
                session.suspend(source, suspend).await?;
                format!("{name} is {}.", if suspend { "suspended" } else { "resumed" })
            }
        })
    }
}

async fn reject(app: &App, source: &GitSource, rejection: &Rejection) -> Result<String, Failure> {
    let answer = tokio::time::timeout(REJECT_TIMEOUT, app.session.reject(source, rejection)).await;
    answer.map_err(|_| "the operator has not answered within a minute; the request stands until it does")??;

    match rejection {
        Rejection::Correct(drifted) => Ok(format!("Corrected {}.", text::count(drifted.len(), "object"))),
        Rejection::Delete { object, .. } => {
            app.unmanaged.forget(&id_of(source));
            Ok(format!("Deleted {}.", ObjectId::from(object)))
        }
    }
}
