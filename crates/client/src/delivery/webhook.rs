//! One try at posting a result.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow};
use perfsect_proto::webhook::{self, Secret};
use ureq::{
    Agent,
    http::{StatusCode, Uri, header},
};

use super::{Notification, SendError};

const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

static AGENT: LazyLock<Agent> = LazyLock::new(agent);

#[derive(Clone)]
pub struct Webhook {
    url: Uri,
    secret: Option<Secret>,
}

impl Webhook {
    pub fn new(url: &str, secret: Option<Secret>) -> Result<Self> {
        let is_whole =
            |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
        let url = url.trim().parse().ok().filter(is_whole);
        Ok(Self {
            url: url.context("--notify-url must be a URL that starts with https:// or http://")?,
            secret,
        })
    }

    pub(super) fn post(&self, message: &Notification) -> Result<(), SendError> {
        // The rest of such a URL is often a secret.
        let host = self.url.host().unwrap_or_default();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
        let mut request = AGENT.post(&self.url).content_type("application/json");
        request = request.header(webhook::ID, &message.id).header(webhook::TIMESTAMP, &now);
        if let Some(secret) = &self.secret {
            request = request.header(
                webhook::SIGNATURE,
                secret.sign(&message.id, &now, message.json.as_bytes()),
            );
        }
        let unreachable =
            |error| SendError::Transient(anyhow!("cannot post to {host}: {error}"), None);
        let response = request.send(&message.json).map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let refusal = anyhow!("{host} answered the notification with {status}");
        let may_pass =
            [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        let asked = response.headers().get(header::RETRY_AFTER);
        let asked = asked.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        Err(match may_pass || status.is_server_error() {
            true => SendError::Transient(refusal, asked.map(Duration::from_secs)),
            false => {
                SendError::Permanent(refusal.context("check --notify-url and --notify-secret-file"))
            }
        })
    }
}

/// It trusts the system's authorities, and follows no redirect, which would drop the body.
fn agent() -> Agent {
    let tls = perfsect_fetch::tls();
    let config =
        Agent::config_builder().tls_config(tls).http_status_as_error(false).max_redirects(0);
    // Tries are far apart, and a connection that has gone stale would waste one.
    let config = config.max_idle_connections(0);
    let name = format!("perfsect/{}", perfsect_proto::VERSION);
    config.user_agent(name).timeout_global(Some(TIME_TO_ANSWER)).build().into()
}
