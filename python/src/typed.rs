//! Functions that are made from the rows of a table when the module loads.

use std::ffi::{CStr, CString};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyTuple};

use crate::call::Call;

/// No typed call has more.
const MOST_PARAMETERS: usize = 5;

/// The arguments, in the order of the parameters. The rest mean nothing.
pub type Arguments<'a, 'py> = [Borrowed<'a, 'py, PyAny>; MOST_PARAMETERS];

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
        body: impl for<'py> Fn(&Call<'py>, &Arguments<'_, 'py>) -> PyResult<Py<PyAny>>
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
                let all = in_order(&call, parameters, given, named)?;
                let mut arguments = [all.as_any().as_borrowed(); MOST_PARAMETERS];
                arguments.iter_mut().zip(all.iter_borrowed()).for_each(|(slot, item)| *slot = item);
                body(&call, &arguments)
            })?;
        function.setattr("__module__", module.name()?)?;
        module.add(name, function)
    }
}

/// All the arguments, as if they had been given by position.
fn in_order<'py>(
    call: &Call<'py>,
    parameters: &[&str],
    given: &Bound<'py, PyTuple>,
    named: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyTuple>> {
    let misfit = || call.error::<PyTypeError>(format!("takes {}", parameters.join(", ")));
    if given.len() + named.map_or(0, |named| named.len()) != parameters.len() {
        return Err(misfit());
    }
    let Some(named) = named else { return Ok(given.clone()) };
    let rest =
        parameters[given.len()..].iter().map(|name| named.get_item(name)?.ok_or_else(misfit));
    PyTuple::new(call.py, given.iter().map(Ok).chain(rest).collect::<PyResult<Vec<_>>>()?)
}
