//! The messages under way, in one array, so that one call tests them all.

use std::ffi::{c_int, c_void};

use mpi::ffi::{self, MPI_Comm, MPI_Request, MPI_Status};
use rocshmem_plugin::Result;

use crate::call::{call, checked};

/// One side of a message.
#[derive(Clone, Copy)]
pub struct Message {
    pub address: usize,
    pub bytes: usize,
    pub rank: c_int,
    pub tag: c_int,
    pub comm: MPI_Comm,
}

/// Each request has a `T`, which says what it is for.
pub struct Requests<T> {
    handles: Vec<MPI_Request>,
    purposes: Vec<T>,
    indices: Vec<c_int>,
    statuses: Vec<MPI_Status>,
    ended: Vec<(c_int, usize)>,
}

// SAFETY: with `MPI_THREAD_MULTIPLE`, any thread may use a handle.
unsafe impl<T: Send> Send for Requests<T> {}

impl<T> Requests<T> {
    pub fn new() -> Requests<T> {
        let (handles, purposes, indices, statuses, ended) = Default::default();
        Requests { handles, purposes, indices, statuses, ended }
    }

    pub fn len(&self) -> usize {
        self.handles.len()
    }

    /// # Safety
    /// The memory stays valid until the request has been reaped.
    pub unsafe fn send(&mut self, message: Message, purpose: T) -> Result<()> {
        let Message { address, bytes, rank, tag, comm } = message;
        // SAFETY: the caller's promise.
        self.start(purpose, |request| unsafe {
            let (start, byte) = (address as *const c_void, ffi::RSMPI_UINT8_T);
            call!(MPI_Isend(start, bytes as c_int, byte, rank, tag, comm, request))
        })
    }

    /// # Safety
    /// As for `send`.
    pub unsafe fn receive(&mut self, message: Message, purpose: T) -> Result<()> {
        let Message { address, bytes, rank, tag, comm } = message;
        // SAFETY: the caller's promise.
        self.start(purpose, |request| unsafe {
            let (start, byte) = (address as *mut c_void, ffi::RSMPI_UINT8_T);
            call!(MPI_Irecv(start, bytes as c_int, byte, rank, tag, comm, request))
        })
    }

    fn start(
        &mut self,
        purpose: T,
        call: impl FnOnce(*mut MPI_Request) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: a constant.
        let mut handle = unsafe { ffi::RSMPI_REQUEST_NULL };
        call(&mut handle)?;
        self.handles.push(handle);
        self.purposes.push(purpose);
        Ok(())
    }

    /// Makes progress, and says whether the request with this purpose can be reaped. Open MPI's
    /// `MPI_Testsome` would report what its progress completes only in the next call.
    pub fn is_ready(&self, wanted: impl FnMut(&T) -> bool) -> Result<bool> {
        let Some(index) = self.purposes.iter().position(wanted) else { return Ok(false) };
        let mut done = 0;
        // SAFETY: the request is active.
        unsafe {
            call!(MPI_Request_get_status(self.handles[index], &mut done, ffi::RSMPI_STATUS_IGNORE))
        }?;
        Ok(done != 0)
    }

    /// Makes progress, and hands over the requests that have completed.
    pub fn reap(&mut self, mut each: impl FnMut(T, &MPI_Status)) -> Result<()> {
        let (active, mut count) = (self.len(), 0);
        if self.indices.len() < active {
            self.indices.resize(active, 0);
            // SAFETY: a status is plain numbers.
            self.statuses.resize(active, unsafe { std::mem::zeroed() });
        }
        // SAFETY: the requests are active, and the outputs have room for all.
        let code = unsafe {
            let (indices, statuses) = (self.indices.as_mut_ptr(), self.statuses.as_mut_ptr());
            ffi::MPI_Testsome(
                active as c_int,
                self.handles.as_mut_ptr(),
                &mut count,
                indices,
                statuses,
            )
        };
        // With no request, the count is `MPI_UNDEFINED`, which is negative.
        let count = count.max(0) as usize;
        let cause = match code as u32 {
            ffi::MPI_ERR_IN_STATUS => {
                self.statuses[..count].iter().map(|status| status.MPI_ERROR).find(|&code| code != 0)
            }
            _ => None,
        };
        checked("an MPI message", cause.unwrap_or(code))?;

        self.ended.clear();
        self.ended.extend(self.indices[..count].iter().copied().zip(0..));
        // From the back, so that a removal moves none that is still to be removed.
        self.ended.sort_unstable();
        for &(index, nth) in self.ended.iter().rev() {
            self.handles.swap_remove(index as usize);
            each(self.purposes.swap_remove(index as usize), &self.statuses[nth]);
        }
        Ok(())
    }

    /// They must still be reaped.
    pub fn cancel(&mut self, mut wanted: impl FnMut(&T) -> bool) -> Result<()> {
        let mut chosen = self.handles.iter_mut().zip(&self.purposes).filter(|(_, it)| wanted(it));
        // SAFETY: the requests are active.
        chosen.try_for_each(|(handle, _)| unsafe { call!(MPI_Cancel(handle)) })
    }
}

/// The length of a received message.
pub fn bytes_of(status: &MPI_Status) -> usize {
    let mut count = 0;
    // SAFETY: MPI filled the status.
    unsafe { ffi::MPI_Get_count(status, ffi::RSMPI_UINT8_T, &mut count) };
    count.max(0) as usize
}
