//! The routes of the dashboard. They only read, so a browser may bring its token as a password.

use std::time::SystemTime;

use axum::{
    Router,
    extract::{Path, State},
    http::header,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use perfsect_model::{Event, watch::MAX_POINTS};
use perfsect_report::dashboard;
use tonic::Status;

use super::gate;
use crate::{farm::Message, service::Service};

pub fn router() -> Router<Service> {
    Router::new()
        .route("/", get(overview))
        .route("/investigations/{id}", get(investigation))
        .route("/watches/{name}", get(watch))
}

async fn overview(State(service): State<Service>) -> Response {
    page(async {
        let status = service.ask(Message::Status).await?;
        let tracks = service.ask(|answer| Message::Tracks(None, 1, answer)).await?;
        Ok(move || dashboard::overview(&status, &tracks, SystemTime::now()))
    })
    .await
}

async fn investigation(State(service): State<Service>, Path(id): Path<String>) -> Response {
    page(async {
        let (summary, events) = service.ask(|answer| Message::Look(id, answer)).await?;
        let store = service.store.clone();
        Ok(move || match events.last() {
            Some(Event::Finished(report)) => {
                perfsect_report::html(report, &|blob| store.get(blob).ok())
            }
            _ => dashboard::investigation(&summary, &events),
        })
    })
    .await
}

async fn watch(State(service): State<Service>, Path(name): Path<String>) -> Response {
    page(async {
        let tracks = service.ask(|answer| Message::Tracks(Some(name), MAX_POINTS, answer)).await?;
        if tracks.is_empty() {
            return Err(Status::not_found("there is no watch of this name"));
        }
        Ok(move || dashboard::watch(&tracks, dashboard::PageOrigin::ByCoordinator))
    })
    .await
}

/// A large report takes a while to draw, so that is done away from the threads that serve workers.
async fn page<Draw>(gathered: impl Future<Output = Result<Draw, Status>>) -> Response
where
    Draw: FnOnce() -> String + Send + 'static,
{
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    let drawn = async {
        let failed = |_| Status::unavailable("cannot draw this page; see the coordinator's log");
        tokio::task::spawn_blocking(gathered.await?).await.map_err(failed)
    };
    drawn.await.map_or_else(gate::in_plain_http, |page| (headers, Html(page)).into_response())
}
