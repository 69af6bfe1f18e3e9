//! Push webhooks from GitHub and GitLab. A payload only says that a recipe's branch has moved: the
//! repository and every command come from the recipe.

use std::{sync::Arc, time::SystemTime};

use axum::{
    Extension, Router,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::post,
};
use perfsect_model::Digest;
use perfsect_proto::limits::{UNVERIFIED_BYTES, WEBHOOK_BYTES};
use tokio::sync::Semaphore;
use tokio_stream::StreamExt;
use tonic::Status;

use super::{
    gate::{self, Gate, Peer},
    payload::BranchChange,
    policy,
};
use crate::{Push, RecipePushes};

struct Hooks {
    recipes: Vec<RecipePushes>,
    gate: Arc<Gate>,
    /// Bounds the bytes of unverified bodies in memory, since anyone can send them.
    room: Semaphore,
}

pub fn router(recipes: Vec<RecipePushes>, gate: Arc<Gate>) -> Router {
    let hooks = Hooks { recipes, gate, room: Semaphore::new(UNVERIFIED_BYTES) };
    Router::new()
        .route(&format!("{}{{recipe}}", policy::HOOKS), post(receive))
        .with_state(Arc::new(hooks))
}

async fn receive(
    State(hooks): State<Arc<Hooks>>,
    Extension(peer): Extension<Peer>,
    Path(name): Path<String>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Response {
    hooks.take(&name, &headers, body).await.map(IntoResponse::into_response).unwrap_or_else(
        |refusal| {
            hooks.gate.note(&peer, uri.path(), &refusal);
            gate::in_plain_http(refusal)
        },
    )
}

impl Hooks {
    /// An event that is ignored still gets a success status, or GitLab would switch the webhook off.
    async fn take(
        &self,
        name: &str,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<(StatusCode, &'static str), Status> {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let recipe = self.recipes.iter().find(|recipe| recipe.hook.name == name);
        let recipe =
            recipe.ok_or_else(|| Status::not_found("--recipes has no recipe of this name"))?;
        let body = self.read(body, header(header::CONTENT_LENGTH.as_str())).await?;
        let verified = recipe.hook.secret.verify(header, &body, SystemTime::now());
        verified.map_err(Status::permission_denied)?;
        if header("x-github-event") != Some("push") && header("x-gitlab-event") != Some("Push Hook")
        {
            return Ok((StatusCode::OK, "ignored: it is not a push\n"));
        }
        let before = match BranchChange::read(&body, &recipe.hook.branch)? {
            BranchChange::Elsewhere => {
                return Ok((StatusCode::OK, "ignored: it is not the recipe's branch\n"));
            }
            BranchChange::Deleted => {
                return Ok((StatusCode::OK, "ignored: the branch was deleted\n"));
            }
            BranchChange::Moved { before } => before,
        };
        let (delivery, received) = (Digest::of(&body), SystemTime::now());
        match recipe.add(Push { recipe: name.to_owned(), delivery, before, received }).await {
            Ok(true) => Ok((StatusCode::ACCEPTED, "accepted\n")),
            Ok(false) => Ok((StatusCode::OK, "ignored: it was delivered before\n")),
            Err(error) => Err(Status::unavailable(format!("{error:#}"))),
        }
    }

    async fn read(&self, body: Body, length: Option<&str>) -> Result<Vec<u8>, Status> {
        let check = |bytes: usize| match bytes {
            ..=WEBHOOK_BYTES => Ok(()),
            _ => {
                Err(Status::out_of_range(format!("a webhook may take {} MiB", WEBHOOK_BYTES >> 20)))
            }
        };
        check(length.and_then(|length| length.parse().ok()).unwrap_or(0))?;
        let busy = |_| Status::resource_exhausted("too many webhooks are arriving; send it again");
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        let mut taken = self.room.try_acquire_many(0).map_err(busy)?;
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| Status::invalid_argument(error.to_string()))?;
            check(bytes.len() + chunk.len())?;
            taken.merge(self.room.try_acquire_many(chunk.len() as u32).map_err(busy)?);
            bytes.extend(chunk);
        }
        Ok(bytes)
    }
}
