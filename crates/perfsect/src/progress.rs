//! Shows an investigation's events on stderr: one live line on a terminal, a short log elsewhere.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use perfsect_model::{Activity, Event, Progress};
use perfsect_report::printable;

/// A log gets a line when the level changes, and otherwise this often.
const LOG_EVERY_SECONDS: f64 = 5.0;

pub struct Display {
    bar: ProgressBar,
    logged: Option<Progress>,
}

impl Display {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("a valid template");
        let bar = ProgressBar::new_spinner().with_style(style);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Self { bar, logged: None }
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Progress(progress) if self.bar.is_hidden() => {
                let is_news = self.logged.as_ref().is_none_or(|last| {
                    (last.level, last.candidates_left.is_some())
                        < (progress.level, progress.candidates_left.is_some())
                        || progress.cost.seconds >= last.cost.seconds + LOG_EVERY_SECONDS
                });
                if is_news {
                    eprintln!("{}", line(progress));
                    self.logged = Some(progress.clone());
                }
            }
            Event::Progress(progress) => self.bar.set_message(line(progress)),
            Event::Warning(warning) => self.print(&format!("warning: {warning}")),
            Event::Confirmed { level, name } => self.print(&format!("confirmed: {level} {name}")),
            Event::Finished(_) | Event::Failed(_) => {}
        }
    }

    fn print(&self, text: &str) {
        self.bar.suspend(|| eprintln!("{}", printable(text)));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn line(progress: &Progress) -> String {
    let level = progress.level.map_or("ends".to_owned(), |level| level.to_string());
    let activity = match progress.activity {
        Activity::Building => "building",
        Activity::Checking => "first runs",
        Activity::Profiling => "profiling",
        Activity::Comparing => "comparing",
        Activity::Narrowing => "narrowing",
        Activity::Confirming => "confirming",
    };
    let left = match progress.candidates_left {
        None => String::new(),
        Some(1) => ", 1 candidate left".to_owned(),
        Some(count) => format!(", {count} candidates left"),
    };
    format!(
        "{level}: {activity}{left}, {} runs, {:.0} s",
        progress.cost.runs, progress.cost.seconds
    )
}
