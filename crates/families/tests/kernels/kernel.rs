#[unsafe(no_mangle)]
pub fn first(a: &[u32]) -> u32 {
    a.iter().fold(0, |s, x| s ^ x.wrapping_mul(3))
}

#[unsafe(no_mangle)]
pub fn second(a: &[u32]) -> u32 {
    a.iter().fold(0, |s, x| s | x.wrapping_mul(5))
}
