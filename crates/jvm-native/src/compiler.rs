//! The native methods that compile.

use std::sync::{Mutex, MutexGuard, TryLockError};

use jni::JNIEnv;
use jni::objects::{JByteArray, JIntArray, JObject, JString};
use jni::sys::jboolean;
use jvm::inspect::{Inspected, View};
use jvm::{Code, Holder, LambdaClue, Program, Variant};

use crate::host::Classes;
use crate::{Error, Handle, Result, native};

pub type Compiled = (Code, Variant);

impl Handle<Mutex<Program>> {
    fn program(&self) -> Result<MutexGuard<'_, Program>> {
        self.get().try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => Error::Reentered,
            TryLockError::Poisoned(_) => {
                jvm::Refusal::from("its compilation has failed before".to_owned()).into()
            }
        })
    }
}

fn text(env: &mut JNIEnv<'_>, string: &JString<'_>) -> Result<String> {
    Ok(env.get_string(string)?.into())
}

/// Lists of names cross as lines, since no name has a line break.
fn lines(env: &mut JNIEnv<'_>, string: &JString<'_>) -> Result<Vec<String>> {
    Ok(text(env, string)?.split('\n').map(str::to_owned).collect())
}

fn variant(env: &JNIEnv<'_>, numbers: &JIntArray<'_>) -> Result<Variant> {
    let mut values = [0; 8];
    env.get_int_array_region(numbers, 0, &mut values)?;
    let [x, y, z, shared_bytes, timed, indexed, large, _] = values.map(|value| value as u32);
    let (timed, indexed, kernel) = (timed != 0, indexed != 0, values[7].try_into().ok());
    Ok(Variant { block: [x, y, z], shared_bytes, timed, indexed, large: large != 0, kernel })
}

fn holder(in_array: jboolean, number: i32) -> Holder {
    if in_array != 0 { Holder::Array(number as u32) } else { Holder::Field(number as u32) }
}

native! {
    fn exportInternals(env, module: JObject<'a>, package: JString<'a>, to: JObject<'a>) -> () {
        let descriptor = "(Ljava/lang/String;Ljava/lang/Module;)V";
        env.call_method(module, "implAddExports", descriptor, &[(&package).into(), (&to).into()])?;
        Ok(())
    }

    fn newProgram(env, classes: JObject<'a>, keeps: jboolean) -> Handle<Mutex<Program>> {
        let program = Program::new(Box::new(Classes::new(env, &classes)?), keeps != 0)?;
        Ok(Handle::new(Mutex::new(program)))
    }

    fn enter(env, program: Handle<Mutex<Program>>, indexed: jboolean) -> () {
        Ok(program.program()?.enter(indexed != 0)?)
    }

    fn refuse(env, program: Handle<Mutex<Program>>, in_array: jboolean, number: i32, reason: JString<'a>) -> () {
        Err(program.program()?.refuse(holder(in_array, number), &text(env, &reason)?).into())
    }

    fn observe(env, program: Handle<Mutex<Program>>, in_array: jboolean, number: i32, class: JString<'a>, is_mirror: jboolean) -> i32 {
        Ok(program.program()?.observe(holder(in_array, number), &text(env, &class)?, is_mirror != 0)? as i32)
    }

    fn identify(env, program: Handle<Mutex<Program>>, owner: JString<'a>, descriptor: JString<'a>, interfaces: JString<'a>, mentions: JString<'a>) -> JString<'a> {
        let (owner, descriptor) = (text(env, &owner)?, text(env, &descriptor)?);
        let (interfaces, mentions) = (lines(env, &interfaces)?, lines(env, &mentions)?);
        Ok(env.new_string(program.program()?.identify(&LambdaClue { owner, descriptor, interfaces, mentions })?)?)
    }

    fn lambdas(env, program: Handle<Mutex<Program>>, owner: JString<'a>, interface: JString<'a>) -> JString<'a> {
        let found = program.program()?.lambdas(&text(env, &owner)?, &text(env, &interface)?)?;
        Ok(env.new_string(found.iter().map(|(class, method)| format!("{class}\t{method}\n")).collect::<String>())?)
    }

    fn plan(env, program: Handle<Mutex<Program>>) -> JByteArray<'a> {
        Ok(env.byte_array_from_slice(&program.program()?.plan())?)
    }

    fn compile(env, program: Handle<Mutex<Program>>, numbers: JIntArray<'a>) -> Handle<Compiled> {
        let variant = variant(env, &numbers)?;
        Ok(Handle::new((program.program()?.compile(variant)?, variant)))
    }

    fn inspect(env, program: Handle<Mutex<Program>>, name: JString<'a>, indexed: jboolean, rootbeer: jboolean, numbers: JIntArray<'a>, unknown: JString<'a>, kernel: JString<'a>, host: JString<'a>) -> JString<'a> {
        let (name, indexed, rootbeer) = (text(env, &name)?, indexed != 0, rootbeer != 0);
        let outcome = if !numbers.is_null() {
            program.program()?.compile(variant(env, &numbers)?).map(|code| vec![View { cuda: code.cuda(), ..View::default() }])
        } else if unknown.is_null() {
            program.program()?.race_views(rootbeer, &text(env, &kernel)?, &lines(env, &host)?)
        } else {
            Err(program.program()?.refuse_kernel(&format!("no class in the input fits {}", text(env, &unknown)?)))
        };
        let launch = program.program()?.launch_shape(rootbeer);
        let inspected = Inspected { name, indexed, rootbeer, launch, outcome };
        Ok(env.new_string(serde_json::to_string(&inspected).map_err(std::io::Error::from)?)?)
    }

    fn describeCode(env, code: Handle<Compiled>) -> JByteArray<'a> {
        Ok(env.byte_array_from_slice(&code.get().0.to_wire())?)
    }

    fn cuda(env, code: Handle<Compiled>) -> JString<'a> {
        Ok(env.new_string(code.get().0.cuda())?)
    }

    fn explain(env, program: Handle<Mutex<Program>>, code: Handle<Compiled>, sites: JIntArray<'a>, whole: jboolean) -> JByteArray<'a> {
        let mut numbers = vec![0; env.get_array_length(&sites)? as usize];
        env.get_int_array_region(&sites, 0, &mut numbers)?;
        let numbers: Vec<_> = numbers.into_iter().map(|number| number as u32).collect();
        Ok(env.byte_array_from_slice(&program.program()?.explain(&code.get().0, &numbers, whole != 0).to_wire())?)
    }

    fn freeCode(env, code: Handle<Compiled>) -> () {
        code.free();
        Ok(())
    }
}
