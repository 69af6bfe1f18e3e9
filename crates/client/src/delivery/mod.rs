//! Hands a result to CI: as Markdown and JUnit in `--out`, and to webhooks and commands.

mod command;
mod webhook;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use perfsect_model::{Digest, finding::Verdict};
use perfsect_proto::webhook::Secret;
use perfsect_report::{
    JsonReport,
    ci::{self, Outcome},
    printable,
};
use serde::Serialize;
use serde_json::json;
use tokio::sync::oneshot;

use crate::{
    Ending, Error,
    out_folder::{self, JUNIT, MARKDOWN, RESULT},
    output, text_file,
};

/// The pause before the second try. Each later one is twice as long, up to a limit.
const PAUSE: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(60)];

#[derive(Clone)]
enum Receiver {
    Webhook(Box<webhook::Webhook>),
    Command(String),
}

/// The watch and the benchmark that a notification is about, if any.
#[derive(Clone, Copy, Default)]
pub struct Sender<'a> {
    pub watch: Option<&'a str>,
    pub benchmark: Option<&'a str>,
}

pub struct Notification {
    /// The same each time that this result is sent.
    id: String,
    verdict: String,
    json: String,
    markdown: String,
}

/// Why a receiver did not take a message.
enum SendError {
    /// It may take it next time, and may have said when to try again.
    Transient(anyhow::Error, Option<Duration>),
    Permanent(anyhow::Error),
}

pub struct Delivery {
    out: Option<PathBuf>,
    receivers: Vec<(String, Receiver)>,
    patience: Duration,
}

impl Delivery {
    /// It has no receivers yet. One that fails is tried again for as long as `patience`.
    pub fn new(out: Option<PathBuf>, patience: Duration) -> Self {
        Self { out, receivers: Vec::new(), patience }
    }

    pub fn add_webhook(&mut self, url: &str, secret: Option<Secret>) -> Result<()> {
        self.add(url, Receiver::Webhook(webhook::Webhook::new(url, secret)?.into()));
        Ok(())
    }

    pub fn add_command(&mut self, command: &str) {
        self.add(command, Receiver::Command(command.into()));
    }

    /// A watch stores whom it has told, by a hash, since the URL or the command may hold a secret.
    fn add(&mut self, text: &str, receiver: Receiver) {
        self.receivers.push((Digest::of(text.as_bytes()).to_string()[..8].into(), receiver));
    }

    /// Delivers how a command ended, if it has a result or should have had one.
    pub async fn conclude(
        &self,
        ended: Result<Ending, Error>,
        source: Sender<'_>,
    ) -> Result<Ending, Error> {
        let why = ended.as_ref().err().map(Error::message);
        let outcome = match (&ended, &why) {
            (Ok(Ending::Reported(report)), _) => Outcome::Report(report),
            (Err(Error::Undelivered(..)), _) => return ended,
            (Ok(Ending::Interrupted), _) => {
                // Whoever interrupts it knows, so nobody is notified.
                let outcome = Outcome::Failure("it was interrupted before it had a result");
                let mut empty = self.out.iter().filter(|out| !out.join(RESULT).exists());
                return empty
                    .try_for_each(|out| write(outcome, out))
                    .map_err(Error::Failed)
                    .and(ended);
            }
            (_, Some(why)) => Outcome::Failure(why),
            _ => return ended,
        };
        let mut out = self.out.iter().filter(|out| out.is_dir());
        let written = out.try_for_each(|out| write(outcome, out));
        // Two commands can fail in the same words.
        let message = Notification::new(outcome, source, why.as_ref().map(|_| SystemTime::now()));
        let sent = self.send(message, |_| true).await.into_iter().try_for_each(|(_, sent)| sent);
        match (written.and(sent), ended) {
            (Err(error), Ok(Ending::Reported(report))) => {
                let error = error
                    .context("the result was not delivered, which `perfsect report` can do again");
                let verdict = if report.is_regression() { Verdict::Found } else { report.verdict };
                Err(Error::Undelivered(error, verdict))
            }
            (delivered, ended) => {
                delivered.unwrap_or_else(|error| {
                    eprintln!("warning: {}", printable(&format!("{error:#}")))
                });
                ended
            }
        }
    }

    /// Sends to the chosen receivers in parallel, so that none waits for another. Each is named by
    /// a hash.
    pub async fn send(
        &self,
        message: Notification,
        is_chosen: impl Fn(&str) -> bool,
    ) -> Vec<(String, Result<()>)> {
        let (message, mut tries) = (Arc::new(message), Vec::new());
        for (name, receiver) in self.receivers.iter().filter(|(name, _)| is_chosen(name)).cloned() {
            let (message, patience, (sender, tried)) =
                (message.clone(), self.patience, oneshot::channel());
            thread::spawn(move || sender.send(receiver.send_with_retries(&message, patience)));
            tries.push((name, tried));
        }
        let mut sent = Vec::new();
        for (name, tried) in tries {
            sent.push((name, tried.await.unwrap_or_else(|lost| Err(lost.into()))));
        }
        sent
    }

    pub fn receivers(&self) -> impl Iterator<Item = &String> {
        self.receivers.iter().map(|(name, _)| name)
    }

    /// Without receivers, for a round whose failure is about to be tried again.
    pub fn silenced(self) -> Self {
        Self { receivers: Vec::new(), ..self }
    }
}

pub fn write(outcome: Outcome, out: &Path) -> Result<()> {
    output::write(&out.join(MARKDOWN), &ci::markdown(outcome))?;
    output::write(&out.join(JUNIT), &ci::junit(outcome))
}

/// Replaces an earlier result, where the options are refused before there is a [`Delivery`].
pub fn write_refusal(error: &Error, out: &Path) {
    let replace = || {
        out_folder::prepare(out)?;
        write(Outcome::Failure(&error.message()), out)
    };
    if out.join(JUNIT).exists()
        && let Err(error) = replace()
    {
        eprintln!("warning: {}", printable(&format!("{error:#}")));
    }
}

pub fn read_secret(file: &Path) -> Result<Secret> {
    text_file::parse(file).with_context(|| format!("cannot use the secret in {}", file.display()))
}

impl Notification {
    /// `occasion` goes into the id, to tell it from another notification with the same text.
    pub fn new(
        outcome: Outcome,
        Sender { watch, benchmark }: Sender,
        occasion: impl Serialize,
    ) -> Self {
        let markdown = ci::markdown(outcome);
        let (verdict, result, error) = match outcome {
            Outcome::Report(report) => {
                (json!(report.verdict), Some(JsonReport::from(report)), None)
            }
            Outcome::Failure(why) => (json!("failed"), None, Some(why)),
            Outcome::Tracks(_) => (json!("watched"), None, None),
        };
        let json = output::json(&json!({
            "schema": 1, "verdict": verdict, "markdown": markdown, "result": result, "error": error,
            "watch": watch, "benchmark": benchmark,
        }));
        let id = Digest::of_value(&(&json, occasion)).to_string()[..32].to_owned();
        Self { id, verdict: verdict.as_str().unwrap_or_default().to_owned(), json, markdown }
    }
}

impl Receiver {
    fn send_with_retries(&self, message: &Notification, patience: Duration) -> Result<()> {
        let (began, mut pause) = (Instant::now(), PAUSE[0]);
        loop {
            let tried = match self {
                Self::Webhook(webhook) => webhook.post(message),
                Self::Command(command) => command::run(command, message),
            };
            let (error, wait) = match tried {
                Ok(()) => return Ok(()),
                Err(SendError::Permanent(error)) => return Err(error),
                Err(SendError::Transient(error, asked)) => {
                    (error, pause.max(asked.unwrap_or_default()))
                }
            };
            if wait > patience.saturating_sub(began.elapsed()) {
                return Err(error);
            }
            let (why, shown) = (printable(&format!("{error:#}")), humantime::format_duration(wait));
            eprintln!("warning: {why}; trying again in {shown}");
            thread::sleep(wait);
            pause = (pause * 2).min(PAUSE[1]);
        }
    }
}
