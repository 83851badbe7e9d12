//! Functions that are made from the rows of a table when the module loads.
//!
//! PyO3's closures would do, but they pack each call's arguments into a tuple, which is too slow.

use std::ffi::CString;
use std::ptr::null_mut;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::call::Call;

/// No typed call has more.
const MOST_PARAMETERS: usize = 5;

/// The arguments, in the order of the parameters. The rest mean nothing.
pub type Arguments<'a, 'py> = [Borrowed<'a, 'py, PyAny>; MOST_PARAMETERS];

pub type Body =
    Box<dyn for<'py> Fn(&Call<'py>, &Arguments<'_, 'py>) -> PyResult<Py<PyAny>> + Send + Sync>;

/// The `__self__` of a function.
#[pyclass(name = "_Function", module = "_rocshmem4py", frozen)]
pub struct Function {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    pub body: Body,
}

impl Function {
    pub fn add(self, module: &Bound<PyModule>, doc: &str) -> PyResult<()> {
        let (py, name) = (module.py(), self.name);
        let doc = format!("{name}({})\n--\n\n{doc}", self.parameters.join(", "));
        // Python keeps a function's definition for as long as it runs.
        let definition = Box::leak(Box::new(ffi::PyMethodDef {
            ml_name: CString::new(name)?.into_raw(),
            ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: dispatch },
            ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
            ml_doc: CString::new(doc)?.into_raw(),
        }));
        let (row, owner) = (Bound::new(py, self)?, module.name()?);
        // SAFETY: the flags describe `dispatch`, and the result is a new reference or NULL.
        let function = unsafe {
            let function = ffi::PyCFunction_NewEx(definition, row.as_ptr(), owner.as_ptr());
            Bound::from_owned_ptr_or_err(py, function)
        };
        module.add(name, function?)
    }

    /// The first `positional` of `given` are by position, and `keywords` names the others.
    #[inline]
    fn call<'a, 'py: 'a>(
        &self,
        py: Python<'py>,
        given: impl Fn(usize) -> Borrowed<'a, 'py, PyAny>,
        positional: usize,
        keywords: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<Py<PyAny>> {
        let (call, parameters) = (Call::new(py, self.name)?, self.parameters);
        let misfit = || call.error::<PyTypeError>(format!("takes {}", parameters.join(", ")));
        if positional + keywords.map_or(0, |keywords| keywords.len()) != parameters.len() {
            return Err(misfit());
        }
        let mut arguments = std::array::from_fn(|index| given(index.min(parameters.len() - 1)));
        if let Some(keywords) = keywords {
            for (index, &name) in parameters.iter().enumerate().skip(positional) {
                let is_it =
                    |keyword: Bound<PyAny>| keyword.cast::<PyString>().is_ok_and(|k| k == name);
                arguments[index] =
                    given(positional + keywords.iter().position(is_it).ok_or_else(misfit)?);
            }
        }
        (self.body)(&call, &arguments)
    }
}

unsafe extern "C" fn dispatch(
    row: *mut ffi::PyObject,
    values: *const *mut ffi::PyObject,
    positional: ffi::Py_ssize_t,
    keywords: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: by the calling convention we are attached, `row` is the object that `add` gave,
    // `keywords` is NULL or a tuple, and `values` has one item for each argument of either kind.
    unsafe {
        Python::attach_unchecked(|py| {
            let row = Borrowed::from_ptr(py, row).cast_unchecked::<Function>();
            let keywords = Borrowed::from_ptr_or_opt(py, keywords).map(|k| k.cast_unchecked());
            let given = |index| Borrowed::from_ptr(py, *values.add(index));
            let result = row.get().call(py, given, positional as usize, keywords.as_deref());
            result.map(Py::into_ptr).unwrap_or_else(|error| {
                error.restore(py);
                null_mut()
            })
        })
    }
}
