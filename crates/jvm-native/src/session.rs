//! The native methods that use a machine.

use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gpu::{Arch, Device, Launch};
use jni::JNIEnv;
use jni::objects::{JLongArray, JObjectArray, JString};
use jni::sys::jboolean;

use crate::card::Card;
use crate::changes::Tracked;
use crate::compiler::Compiled;
use crate::emulator::Emulator;
use crate::machine::{Direction, Machine, Run, Span};
use crate::{Handle, Result, native};

type Session = Handle<Mutex<Box<dyn Machine>>>;

impl Session {
    fn of(machine: impl Machine + 'static) -> Session {
        Handle::new(Mutex::new(Box::new(machine)))
    }

    fn machine(&self) -> MutexGuard<'_, Box<dyn Machine>> {
        self.get().lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn words(env: &JNIEnv<'_>, array: &JLongArray<'_>) -> Result<Vec<u64>> {
    let mut words = vec![0; env.get_array_length(array)? as usize];
    env.get_long_array_region(array, 0, &mut words)?;
    Ok(words.into_iter().map(|word| word as u64).collect())
}

/// The numbers that `Transfer.java` gives for each array: its address, its size, the address of its
/// original and the size of an element.
const PLACE: usize = 4;

/// Holds primitive arrays still while they are worked on.
fn with_arrays<T>(
    env: &mut JNIEnv<'_>,
    arrays: &JObjectArray<'_>,
    places: &[u64],
    work: impl FnOnce(&[Tracked]) -> Result<T>,
) -> Result<T> {
    let count = env.get_array_length(arrays)?;
    env.ensure_local_capacity(count)?;
    let arrays: Vec<_> = (0..count)
        .map(|index| Ok(env.get_object_array_element(arrays, index)?.into_raw()))
        .collect::<Result<_>>()?;
    let raw = env.get_raw();
    // SAFETY: each array is held from one call to the other, with no other JNI call between them, and
    // Java has worked out the sizes from the arrays' lengths.
    unsafe {
        let hold = (**raw).GetPrimitiveArrayCritical.expect("JNI has it");
        let release = (**raw).ReleasePrimitiveArrayCritical.expect("JNI has it");
        let starts = arrays.iter().map(|&array| hold(raw, array, ptr::null_mut()));
        let starts: Vec<_> = starts.take_while(|start| !start.is_null()).collect();
        let array = |(&start, place): (&*mut _, &[u64])| Tracked {
            span: Span { device: place[0], host: start as usize, bytes: place[1] as usize },
            original: place[2],
            element_bytes: place[3] as usize,
        };
        let held: Vec<_> = starts.iter().zip(places.chunks(PLACE)).map(array).collect();
        let outcome = match starts.len() == arrays.len() {
            true => work(&held),
            false => Err(jni::errors::Error::NullPtr("an array's elements").into()),
        };
        arrays.iter().zip(starts).for_each(|(&array, start)| release(raw, array, start, 0));
        outcome
    }
}

native! {
    fn whyNoCard(env) -> JString<'a> {
        match Device::arch_of(0) {
            Ok(_) => Ok(JString::default()),
            Err(cause) => Ok(env.new_string(cause.to_string())?),
        }
    }

    fn cardCount(env) -> i32 {
        Ok(Device::count()? as i32)
    }

    fn openCard(env, ordinal: i32) -> Session {
        Ok(Session::of(Card::open(ordinal as usize)?))
    }

    fn openEmulator(env, also_for: i32) -> Session {
        Ok(Session::of(Emulator::new((also_for > 0).then_some(Arch(also_for as u32)))))
    }

    fn name(env, session: Session) -> JString<'a> {
        Ok(env.new_string(session.machine().name())?)
    }

    fn attribute(env, session: Session, number: i32) -> i32 {
        session.machine().attribute(number as u8)
    }

    fn capability(env, session: Session) -> i32 {
        Ok(session.machine().capability() as i32)
    }

    fn memory(env, session: Session, total: jboolean) -> i64 {
        let (free, all) = session.machine().memory()?;
        Ok(if total != 0 { all } else { free } as i64)
    }

    fn allocate(env, session: Session, bytes: i64, pinned: jboolean) -> i64 {
        Ok(session.machine().allocate(bytes as usize, pinned != 0)? as i64)
    }

    fn free(env, session: Session, address: i64) -> () {
        session.machine().free(address as u64);
        Ok(())
    }

    fn setStackBytes(env, session: Session, bytes: i32) -> () {
        session.machine().set_stack_bytes(bytes as usize)
    }

    fn load(env, session: Session, code: Handle<Compiled>) -> i32 {
        Ok(session.machine().load(&code.get().0, code.get().1)? as i32)
    }

    fn unload(env, session: Session, kernel: i32) -> () {
        session.machine().unload(kernel as usize);
        Ok(())
    }

    fn residentBlocks(env, session: Session, kernel: i32, threads: i32) -> i32 {
        Ok(session.machine().resident_blocks(kernel as usize, threads as u32)? as i32)
    }

    fn transfer(env, session: Session, arrays: JObjectArray<'a>, places: JLongArray<'a>, mode: i32) -> jboolean {
        let (places, mut machine) = (words(env, &places)?, session.machine());
        let equal = with_arrays(env, &arrays, &places, |arrays| {
            let spans: Vec<_> = arrays.iter().map(|array| array.span).collect();
            // SAFETY: the arrays are held. The modes are in the order of `Transfer.Mode`.
            unsafe {
                match mode {
                    0 => machine.copy(&spans, Direction::ToDevice),
                    1 => machine.copy(&spans, Direction::ToHost),
                    2 => machine.fetch_changes(arrays),
                    _ => return machine.compare(&spans),
                }
            }
            .map(|()| true)
        });
        Ok(equal?.into())
    }

    fn copy(env, session: Session, from: i64, to: i64, bytes: i64) -> () {
        // SAFETY: Java copies only within the areas that it has allocated.
        unsafe { session.machine().copy_allocated(from as u64, to as u64, bytes as usize) }
    }

    fn run(env, session: Session, kernel: i32, code: Handle<Compiled>, request: JLongArray<'a>, arguments: JLongArray<'a>) -> i64 {
        let (request, arguments, (code, variant)) = (words(env, &request)?, words(env, &arguments)?, code.get());
        let [x, y, z, threads, sent, sent_bytes, received, received_bytes, measure] = request[..] else {
            unreachable!("Session.java makes requests of this length")
        };
        let span = |host: u64, bytes: u64| Span { device: arguments[0], host: host as usize, bytes: bytes as usize };
        let grid = [x, y, z].map(|blocks| blocks as u32);
        let block = [threads as u32, variant.block[1], variant.block[2]];
        let launch = Launch { grid, block, shared_bytes: code.shared_bytes, cooperative: false };
        let (before, after) = (span(sent, sent_bytes), span(received, received_bytes));
        let run = Run { launch, arguments: &arguments, before, after, measure: measure != 0 };
        // SAFETY: Java has written the image and the arguments by the plan that this code was compiled for.
        Ok(unsafe { session.machine().run(kernel as usize, run) }?.as_nanos() as i64)
    }
}
