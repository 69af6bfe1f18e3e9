//! The levels of a cargo build.

use crate::project::{COST, Project, assert_found};

const MAIN_WITHOUT_STD: &str = r#"#![no_std] #![no_main]
#[link(name = "c")] extern "C" { fn printf(format: *const u8, ...) -> i32; }
#[panic_handler] fn hang(_: &core::panic::PanicInfo) -> ! { loop {} }
#[no_mangle] extern "C" fn main(n: u32) -> i32 {
    let cost = 1000 + kernel::costly(n) + kernel::calm(n) + extras::calm(n);
    unsafe { printf("cost %d\n\0".as_ptr(), cost) };
    0
}"#;

#[test]
fn a_cargo_build_is_searched_by_crate_and_function() {
    let package = |name: &str, more: &str| {
        format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n{more}")
    };
    let library = |body: &str| {
        format!("#![no_std]\n#![allow(unexpected_cfgs)]\nuse core::hint::black_box;\n{body}")
    };
    let calm = "#[inline(never)] pub fn calm(x: u32) -> u32 { if cfg!(slow) { black_box(x) } else { x } }\n";
    let costly =
        "#[inline(never)] pub fn costly(x: u32) -> u32 { x + if cfg!(slow) { 400 } else { 1 } }\n";
    let dependencies = "[dependencies]\nkernel = { path = \"kernel\" }\nextras = { path = \"extras\" }\n[workspace]\n";
    let main = "fn main() { let n = std::env::args().count() as u32; println!(\"cost {}\", 1000 + kernel::costly(n) + kernel::calm(n) + extras::calm(n)); }";
    let project = Project::new(&[
        ("Cargo.toml", &package("app", dependencies)),
        ("build.rs", "fn main() {}"),
        ("src/main.rs", main),
        ("kernel/Cargo.toml", &package("kernel", "")),
        ("kernel/src/lib.rs", &library(&[calm, costly].concat())),
        ("extras/Cargo.toml", &package("extras", "")),
        ("extras/src/lib.rs", &library(calm)),
    ]);
    let build =
        "--build 'cargo build --release --offline' --run target/release/app --until function";
    let result = project.bisect(&format!(
        "--good rustc --bad 'rustc --cfg slow -C force-frame-pointers=yes' {COST} {build}"
    ));
    assert_found(&result, &["--cfg slow > kernel > kernel::costly"]);

    // With ThinLTO, a dependency's code is generated along with the program's. So is that of
    // `std`, for seconds at each build, unless the program does without it.
    let profile = "[profile.release]\nlto = \"thin\"\npanic = \"abort\"\n";
    project.write("Cargo.toml", &package("app", &format!("{dependencies}{profile}")));
    project.write("src/main.rs", MAIN_WITHOUT_STD);
    let result = project.bisect(&format!("--good rustc --bad 'rustc --cfg slow' {COST} {build}"));
    assert_found(&result, &["--cfg slow > kernel > kernel::costly"]);
}
