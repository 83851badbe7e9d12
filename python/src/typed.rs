//! Functions that are made from the rows of a table when the module loads.

use std::ffi::{CStr, CString};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyTuple};

use crate::call::Call;

/// No typed call has more.
const MOST_PARAMETERS: usize = 5;

/// The arguments, in the order of the parameters. The rest are `None`.
pub type Arguments<'py> = [Bound<'py, PyAny>; MOST_PARAMETERS];

pub struct Function {
    pub name: &'static CStr,
    pub parameters: &'static [&'static str],
}

/// Python keeps the text of a function for as long as it runs.
pub fn permanent(text: String) -> PyResult<&'static CStr> {
    Ok(Box::leak(CString::new(text)?.into_boxed_c_str()))
}

impl Function {
    pub fn add(
        self,
        module: &Bound<PyModule>,
        doc: &str,
        body: impl for<'py> Fn(&Call<'py>, &Arguments<'py>) -> PyResult<Py<PyAny>>
        + Send
        + Sync
        + 'static,
    ) -> PyResult<()> {
        let Function { name: c_name, parameters } = self;
        let name = c_name.to_str().expect("the names are ASCII");
        let doc = permanent(format!("{name}({})\n--\n\n{doc}", parameters.join(", ")))?;
        let function =
            PyCFunction::new_closure(module.py(), Some(c_name), Some(doc), move |given, named| {
                let call = Call::new(given.py(), name)?;
                body(&call, &bind(&call, parameters, given, named)?)
            })?;
        function.setattr("__module__", module.name()?)?;
        module.add(name, function)
    }
}

fn bind<'py>(
    call: &Call<'py>,
    parameters: &[&str],
    given: &Bound<'py, PyTuple>,
    named: Option<&Bound<'py, PyDict>>,
) -> PyResult<Arguments<'py>> {
    let misfit = || call.error::<PyTypeError>(format!("takes {}", parameters.join(", ")));
    let positional = given.len();
    if positional + named.map_or(0, |named| named.len()) != parameters.len() {
        return Err(misfit());
    }
    let mut arguments = std::array::from_fn(|_| call.py.None().into_bound(call.py));
    for (index, (slot, parameter)) in arguments.iter_mut().zip(parameters).enumerate() {
        *slot = match named {
            Some(named) if index >= positional => named.get_item(parameter)?.ok_or_else(misfit)?,
            _ => given.get_item(index)?,
        };
    }
    Ok(arguments)
}
