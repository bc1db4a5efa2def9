//! Textures and surfaces of 32-bit words.

use std::{mem, ptr};

use cudarc::driver::sys::{self, CUarray_format, CUresourcetype};

use crate::{Buffer, Device, Result};

const FORMAT: CUarray_format = CUarray_format::CU_AD_FORMAT_UNSIGNED_INT32;

/// A texture object, and the surface that it shows if it is not over a buffer.
#[derive(Debug)]
pub struct Image {
    device: Device,
    texture: sys::CUtexObject,
    surface: Option<(sys::CUsurfObject, sys::CUarray)>,
}

// SAFETY: the driver's handles may be used from any thread that has made their context current.
unsafe impl Send for Image {}
// SAFETY: as above; the driver does its own locking.
unsafe impl Sync for Image {}

impl Device {
    /// A texture of one dimension over a buffer, which must outlive the kernels that read it.
    pub fn texture(&self, buffer: &Buffer) -> Result<Image> {
        // SAFETY: all zeros are a valid description.
        let mut resource: sys::CUDA_RESOURCE_DESC = unsafe { mem::zeroed() };
        resource.resType = CUresourcetype::CU_RESOURCE_TYPE_LINEAR;
        resource.res.linear = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_3 {
            devPtr: buffer.range(0, buffer.bytes())?,
            format: FORMAT,
            numChannels: 1,
            sizeInBytes: buffer.bytes(),
        };
        Ok(Image { device: self.clone(), texture: texture_of(&resource)?, surface: None })
    }

    /// A surface of two dimensions, with a texture over it. Its memory has no generic address.
    pub fn surface(&self, width: usize, height: usize) -> Result<Image> {
        self.bind()?;
        let shape = sys::CUDA_ARRAY3D_DESCRIPTOR {
            Width: width,
            Height: height,
            Depth: 0,
            Format: FORMAT,
            NumChannels: 1,
            Flags: sys::CUDA_ARRAY3D_SURFACE_LDST,
        };
        let (mut array, mut surface) = (ptr::null_mut(), 0);
        // SAFETY: the pointers are valid, and all zeros describe a resource that is an array.
        unsafe {
            sys::cuArray3DCreate_v2(&mut array, &shape).result()?;
            let mut resource: sys::CUDA_RESOURCE_DESC = mem::zeroed();
            resource.res.array.hArray = array;
            sys::cuSurfObjectCreate(&mut surface, &resource).result()?;
            Ok(Image {
                device: self.clone(),
                texture: texture_of(&resource)?,
                surface: Some((surface, array)),
            })
        }
    }
}

fn texture_of(resource: &sys::CUDA_RESOURCE_DESC) -> Result<sys::CUtexObject> {
    let mut texture = 0;
    // SAFETY: all zeros are a valid description, and the pointers are valid.
    unsafe {
        let mut reading: sys::CUDA_TEXTURE_DESC = mem::zeroed();
        reading.addressMode = [sys::CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP; 3];
        reading.flags = sys::CU_TRSF_READ_AS_INTEGER;
        sys::cuTexObjectCreate(&mut texture, resource, &reading, ptr::null()).result()?;
    }
    Ok(texture)
}

impl Image {
    /// The handle that `tex` takes.
    pub fn texture(&self) -> u64 {
        self.texture
    }

    /// The handle that `suld` and `sust` take, or 0.
    pub fn surface(&self) -> u64 {
        self.surface.map_or(0, |(surface, _)| surface)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if self.device.becomes_idle() {
            // SAFETY: this owns the handles, and no launch uses them any more.
            unsafe {
                sys::cuTexObjectDestroy(self.texture);
                if let Some((surface, array)) = self.surface {
                    sys::cuSurfObjectDestroy(surface);
                    sys::cuArrayDestroy(array);
                }
            }
        }
    }
}
