//! Prints the CUDA source of the kernels that search a model, so that `verify` can check them.
//!
//! Usage: cuda_source MODEL

use model::{Model, ReadOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: cuda_source MODEL")?;
    let model = Model::read(path.as_ref(), &ReadOptions::default())?;
    print!("{}", explore::cuda_source(&model, &explore::Options::default())?);
    Ok(())
}
