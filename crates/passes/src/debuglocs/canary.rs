//! Proves that the check works, and finds what it tracks, on an input whose losses are known.

use perfsect_model::debuglocs::{LossKind, Lost, Tracking};

use super::LossCheck;
use super::export::ExportedLoss;
use crate::compile::read_text;
use crate::{CallInput, Error};

const CANARY: &str = include_str!("canary.ll");

const SILENT: &str = "LLVM's check for lost debug information reports nothing, even for a file \
    made to fail it";
const FLOODING: &str = "this LLVM's check blames every pass for each missing location unless it is \
    built with LLVM_ENABLE_DEBUGLOC_COVERAGE_TRACKING";

/// What the compiler is seen to track, and the options that make it do so. An older release that
/// records stacks shows that only with a real loss.
pub(super) fn probe(check: LossCheck<'_>) -> Result<(Tracking, Vec<String>), Error> {
    let driver = check.driver;
    let canary = driver.write("canary.ll", CANARY)?;
    let failures = check.run(CallInput::Instead(&canary), &[])?.failures;
    let findings: Vec<ExportedLoss> = failures.into_iter().flat_map(|(_, found)| found).collect();
    let tracking = judge(&findings).map_err(|why| Error::Unsupported(why.into()))?;
    if tracking == Tracking::Coverage {
        // Newer releases record stacks only on request, and older ones refuse the request.
        let request = check.front_end.pass_on(["-enable-origin-stacktraces"]);
        let asked = driver
            .run(CallInput::Instead(&canary), &[check.checking(), request.clone()].concat())?;
        if asked.status.success() && !read_text(&asked.stderr)?.contains("has no effect") {
            return Ok((Tracking::CoverageAndOrigin, request));
        }
    }
    Ok((tracking, Vec::new()))
}

fn judge(findings: &[ExportedLoss]) -> Result<Tracking, &'static str> {
    let not_generated = |function: &str, instruction: &str| {
        let is_it = |found: &&ExportedLoss| {
            (&*found.function, found.lost.instruction(), found.kind)
                == (function, Some(instruction), LossKind::NotGenerated)
        };
        findings.iter().filter(is_it).count()
    };
    if not_generated("untouched", "ret") > 1 {
        Err(FLOODING)
    } else if not_generated("marked", "shl") > 0 {
        Ok(Tracking::None)
    } else if findings.iter().any(|found| matches!(found.lost, Lost::Variable { .. })) {
        Ok(Tracking::Coverage)
    } else {
        Err(SILENT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(function: &str, instruction: &str) -> ExportedLoss {
        let lost = Lost::Location { instruction: instruction.into() };
        ExportedLoss { function: function.into(), lost, kind: LossKind::NotGenerated, origin: None }
    }

    #[test]
    fn each_kind_of_build_is_told_by_what_it_reports() {
        let variable = || ExportedLoss {
            lost: Lost::Variable { variable: "v".into() },
            ..found("variable", "")
        };
        assert_eq!(judge(&[]), Err(SILENT));
        assert_eq!(judge(&[found("marked", "shl"), variable()]), Ok(Tracking::None));
        assert_eq!(judge(&[variable()]), Ok(Tracking::Coverage));
        let flood = [found("untouched", "ret"), found("untouched", "ret"), found("marked", "shl")];
        assert_eq!(judge(&flood), Err(FLOODING));
    }
}
