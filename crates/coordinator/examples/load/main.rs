//! How much a coordinator can take, over real gRPC with TLS and tokens.
//!
//!     cargo run --release --example load [WORKERS [TASKS [BLOB_MB]]]
//!
//! The coordinator is a process of its own. The workers are connections of this one, which answer
//! every block of pairs at once and with no pairs. So each task goes through a real investigation,
//! the scheduler and the journal, but no search ever ends. It exits with 1 if a target is missed.

mod coordinator;
mod workers;

use std::{
    env,
    io::{self, Read},
    process::{self, ExitCode},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use coordinator::{Pool, peak_megabytes};
use perfsect_coordinator::TokenRole;
use perfsect_model::{Digest, status::Status};
use perfsect_proto::{
    Client, decode, encode, transfer,
    wire::{Empty, SubmitRequest},
};
use perfsect_store::Store;
use serde_json::json;
use tokio::time::sleep;
use workers::Workers;

const INVESTIGATIONS: u64 = 4;
const POLL: Duration = Duration::from_millis(25);

/// Longer than a coordinator keeps a result before it writes it.
const TIME_TO_WRITE: Duration = Duration::from_secs(1);

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<ExitCode> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let max = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: max, maximum: max })?;
    let arguments = Vec::from_iter(env::args().skip(1));
    if let [role, state] = &arguments[..]
        && role == coordinator::ARGUMENT
    {
        return coordinator::serve(state.into()).await.map(|()| ExitCode::SUCCESS);
    }
    let number = |place: usize, default| arguments.get(place).map_or(Ok(default), |n| n.parse());
    let (workers, tasks, megabytes) = (number(0, 1000)?, number(1, 1_000_000)?, number(2, 2000)?);

    let mut is_met = true;
    let mut show = |what: &str, figure: f64, target: std::ops::RangeInclusive<f64>| {
        let (least, max) = (*target.start(), *target.end());
        let bound =
            if least > 0.0 { format!("at least {least}") } else { format!("at most {max}") };
        let verdict = if target.contains(&figure) { "" } else { "  MISSED" };
        println!("{what:<58}{figure:>9.1}  {bound}{verdict}");
        is_met &= target.contains(&figure);
    };
    // First, while the peak of this process is still its own.
    let (seconds, coordinator) = move_blob(megabytes).await?;
    println!("A blob of {megabytes} MB, up and down in {seconds:.1} s");
    show("  the coordinator's peak memory, MB", coordinator, 0.0..=100.0);
    show("  the client's peak memory, MB", peak_megabytes(process::id())?, 0.0..=100.0);

    let (few, many) = (run(workers, tasks / 10).await?, run(workers, tasks).await?);
    println!("{tasks} tasks on {workers} workers in {:.1} s; none lost to kill -9", many.seconds);
    show("  tasks a second", tasks as f64 / many.seconds, 2000.0..=f64::MAX);
    show("  the coordinator's peak memory, MB", many.megabytes, 0.0..=300.0);
    show("  time, over that of a tenth of the tasks", many.seconds / few.seconds, 0.0..=12.0);
    show("  seconds to serve again, with all of them to replay", many.restart, 0.0..=10.0);
    show("  the peak memory of that restart, MB", many.restart_megabytes, 0.0..=300.0);
    println!("All {INVESTIGATIONS} investigations were running again after {:.1} s", many.replayed);
    Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The seconds that it takes, and the coordinator's peak memory.
async fn move_blob(megabytes: u64) -> Result<(f64, f64)> {
    let (pool, directory) = (Pool::start()?, tempfile::tempdir()?);
    let store = Store::open(directory.path())?;
    let mut writer = store.writer()?;
    io::copy(&mut io::repeat(7).take(megabytes * 1_000_000), &mut writer)?;
    let blob = writer.finish()?;
    let (mut client, began) = (pool.dialer(TokenRole::Submit)?.connect().await?, Instant::now());
    transfer::upload(&mut client, &store, [blob]).await?;
    store.remove(blob);
    transfer::download(&mut client, &store, [blob]).await?;
    ensure!(store.size(blob)? == megabytes * 1_000_000, "the blob came back with another size");
    Ok((began.elapsed().as_secs_f64(), pool.peak_megabytes()?))
}

struct Figures {
    seconds: f64,
    megabytes: f64,
    /// Until a worker is given a task of an investigation from before.
    restart: f64,
    replayed: f64,
    restart_megabytes: f64,
}

async fn run(count: u64, tasks: u64) -> Result<Figures> {
    let mut pool = Pool::start()?;
    let workers = Workers::connect(&pool.dialer(TokenRole::Work)?, count, tasks).await?;
    let mut client = pool.dialer(TokenRole::Submit)?.connect().await?;
    let directory = tempfile::tempdir()?;
    let store = Store::open(directory.path())?;
    let nothing = store.put(b"{}")?;
    transfer::upload(&mut client, &store, [nothing]).await?;

    let began = Instant::now();
    for seed in 0..INVESTIGATIONS {
        client
            .submit(SubmitRequest { spec_json: encode(&spec(nothing, seed)), ..Default::default() })
            .await?;
    }
    workers.finish().await;
    ensure!(await_count(&mut client, tasks).await? == tasks, "the coordinator miscounted");
    let (seconds, megabytes) = (began.elapsed().as_secs_f64(), pool.peak_megabytes()?);

    sleep(TIME_TO_WRITE).await;
    let began = Instant::now();
    pool.kill_and_restart()?;
    Workers::connect(&pool.dialer(TokenRole::Work)?, 1, 1).await?.finish().await;
    let restart = began.elapsed().as_secs_f64();
    let mut client = pool.dialer(TokenRole::Submit)?.connect().await?;
    let counted = await_count(&mut client, tasks + 1).await?;
    ensure!(counted == tasks + 1, "after the restart there are {counted} results of {tasks} + 1");
    let replayed = began.elapsed().as_secs_f64();
    Ok(Figures { seconds, megabytes, restart, replayed, restart_megabytes: pool.peak_megabytes()? })
}

/// How many tasks the investigations have counted, once that is enough or it never will be.
async fn await_count(client: &mut Client, enough: u64) -> Result<u64> {
    let began = Instant::now();
    loop {
        let status: Status = decode(&client.status(Empty {}).await?.into_inner().status_json)?;
        let progress = status.investigations.iter().flat_map(|summary| &summary.progress);
        let count = progress.map(|progress| progress.cost.runs).sum();
        if count >= enough || began.elapsed() > Duration::from_secs(60) {
            return Ok(count);
        }
        sleep(POLL).await;
    }
}

fn spec(nothing: Digest, seed: u64) -> serde_json::Value {
    json!({
        "question": {"compare": {"good": "./old", "bad": "./new"}},
        "source": {"tree": nothing, "modified": nothing},
        "benchmark": {
            "metric": "wall", "higher_is_better": false, "runner": [], "data": [], "cores": 1,
            "environment": {"HOME": "/home/user", "PATH": "/usr/local/bin:/usr/bin:/bin"},
        },
        "min_effect": 0.01, "confidence": 0.99, "budget": Duration::from_secs(24 * 3600),
        "seed": seed, "warnings": [],
    })
}
