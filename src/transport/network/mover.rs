//! Copies and atomics on this PE's own memory, in the order in which they are asked for.

use std::sync::Arc;
use std::sync::atomic::{Ordering::Release, fence};

use crate::config::PlatformKind;
use crate::error::Result;
use crate::platform::abi::{AtomicArgs, AtomicOp};
use crate::platform::{Gpu, Launch, cpu, kernels};

/// An address of this process.
#[derive(Clone, Copy)]
pub struct Local {
    pub address: usize,
    /// The CPU is known to be able to touch it.
    pub on_host: bool,
}

impl Local {
    pub fn host(address: usize) -> Local {
        Local { address, on_host: true }
    }

    pub fn plus(self, bytes: usize) -> Local {
        Local { address: self.address + bytes, ..self }
    }
}

/// What it queues on the GPU is done once `settle` has returned.
pub struct Mover {
    gpu: Option<Arc<Gpu>>,
    has_queued: bool,
}

impl Mover {
    pub fn new(gpu: Option<Arc<Gpu>>) -> Mover {
        Mover { gpu, has_queued: false }
    }

    pub fn has_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    #[inline]
    pub fn settle(&mut self) -> Result<()> {
        match &self.gpu {
            Some(gpu) if std::mem::take(&mut self.has_queued) => gpu.enter_own()?.drain(),
            _ => Ok(()),
        }
    }

    /// A driver copy needs no compute unit, so it goes on under a kernel that has them all.
    ///
    /// # Safety
    /// Both ranges stay valid until `settle`.
    #[inline]
    pub unsafe fn copy(&mut self, dest: Local, source: Local, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(gpu) = self.gpu.as_ref().filter(|_| !(dest.on_host && source.on_host)) {
                self.has_queued = true;
                return gpu.enter_own()?.copy(
                    gpu.own_stream(),
                    dest.address,
                    source.address,
                    bytes,
                );
            }
            self.settle()?;
            fence(Release);
            cpu::copy(dest.address, source.address, bytes);
        }
        Ok(())
    }

    /// Returns the old value if it `fetches`. `operand` is pinned memory that holds `args.value`.
    ///
    /// # Safety
    /// The word is valid and aligned, and `operand` stays so until `settle`.
    #[inline]
    pub unsafe fn atomic(
        &mut self,
        args: AtomicArgs,
        on_host: bool,
        operand: usize,
        fetches: bool,
    ) -> Result<u64> {
        // The CPU's read-modify-writes are not atomic against a GPU's.
        let is_plain = matches!(args.op, AtomicOp::Load | AtomicOp::Store);
        // SAFETY: the caller's promise.
        unsafe {
            let Some(gpu) = self.gpu.as_ref().filter(|_| !(on_host && is_plain)) else {
                self.settle()?;
                return Ok(cpu::atomic(&args));
            };
            if fetches {
                return gpu.fetch(args);
            }
            self.has_queued = true;
            let (own, stream) = (gpu.enter_own()?, gpu.own_stream());
            // HIP's small copies are kernels too, and may not store a word in one piece.
            match (args.op, gpu.kind()) {
                (AtomicOp::Store, PlatformKind::Cuda) => {
                    own.copy(stream, args.address as usize, operand, args.width as usize)
                }
                _ => own.launch(stream, kernels::ATOMIC, Launch::ONE_THREAD, args),
            }
        }
        .map(|()| 0)
    }
}
