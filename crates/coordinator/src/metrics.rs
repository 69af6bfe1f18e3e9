//! What `/metrics` says. docs/reference/farm.md lists the same names.

use perfsect_proto::VERSION;
use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::{Metric, Registry},
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Labels are only ever our own words, so no caller can make the page grow.
type Labelled = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    pub requests: Counter,
    refusals: Labelled,
    pub received_bytes: Counter,
    pub sent_bytes: Counter,
    leases: Labelled,
    investigations: Labelled,
    pub flush_seconds: Histogram,
    pub workers: Gauge,
    pub cores: Gauge,
    pub busy_cores: Gauge,
    pub waiting_tasks: Gauge,
    pub running: Gauge,
    pub unserved: Gauge,
    pub free_bytes: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("perfsect");
        let to = &mut registry;
        to.register("build", "The coordinator's release", Info::new([("version", VERSION)]));
        let flush_seconds = Histogram::new([0.001, 0.01, 0.1, 1.0, 10.0]);
        to.register("journal_flush_seconds", "Time to write the journal", flush_seconds.clone());
        Self {
            flush_seconds,
            requests: add(to, "requests", "Calls and requests for pages"),
            refusals: add(to, "refusals", "Requests that were refused at the gate"),
            received_bytes: add(to, "blob_received_bytes", "Bytes of blobs that were uploaded"),
            sent_bytes: add(to, "blob_sent_bytes", "Bytes of blobs that were downloaded"),
            leases: add(to, "leases_ended", "Leases that have ended"),
            investigations: add(to, "investigations_ended", "Investigations that have ended"),
            workers: add(to, "workers", "Connected workers"),
            cores: add(to, "cores", "Cores of connected workers"),
            busy_cores: add(to, "cores_busy", "Cores that hold a lease"),
            waiting_tasks: add(to, "tasks_waiting", "Tasks that wait for a core"),
            running: add(to, "investigations_running", "Investigations that are running"),
            unserved: add(to, "investigations_unserved", "Those that no worker can serve"),
            free_bytes: add(to, "disk_free_bytes", "Room on the disk that holds the state"),
            registry,
        }
    }
}

impl Metrics {
    pub fn refused(&self, reason: &'static str) {
        self.refusals.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn leases_ended(&self, outcome: &'static str, count: usize) {
        self.leases.get_or_create(&[("outcome", outcome)]).inc_by(count as u64);
    }

    pub fn investigation_ended(&self, state: &'static str) {
        self.investigations.get_or_create(&[("state", state)]).inc();
    }

    pub fn text(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("a string takes any text");
        page
    }
}
