//! One row of the API table, and its expansion into functions.

use super::types::{self, Type};
use super::{Core, Function, Param};

/// A C++ prototype with these placeholders:
///
/// - `TYPENAME` in the name and `TYPE` elsewhere: each type given to [`Row::over`];
/// - `OP` in the name: each reduction that the type has;
/// - `[ctx_]` in the name: a form with a leading context and a form without;
/// - `_GROUP` in the name: `_wave` and `_wg`; `[_GROUP]`: those and a form for one thread.
pub struct Row {
    prototype: &'static str,
    pub doc: &'static str,
    typenames: Option<&'static str>,
    core: Option<&'static str>,
    c_name: Option<&'static str>,
    on_host: bool,
    device_body: Option<&'static str>,
    successor: Option<&'static str>,
}

/// A host function.
pub const fn row(prototype: &'static str, doc: &'static str) -> Row {
    Row {
        prototype,
        doc,
        typenames: None,
        core: None,
        c_name: None,
        on_host: true,
        device_body: None,
        successor: None,
    }
}

/// A function that only kernels can call. [`Row::on_device`] describes `body`.
pub const fn device(prototype: &'static str, doc: &'static str, body: &'static str) -> Row {
    Row { on_host: false, ..row(prototype, doc).on_device(body) }
}

/// The threads that make a device call together.
#[derive(Clone, Copy)]
struct Group {
    suffix: &'static str,
    /// Its type in `rocshmem::detail`.
    cpp: &'static str,
}

const GROUPS: [Group; 3] = [
    Group { suffix: "", cpp: "Thread" },
    Group { suffix: "_wave", cpp: "Wave" },
    Group { suffix: "_wg", cpp: "Block" },
];

/// One choice for each placeholder of a row.
#[derive(Clone, Copy)]
struct Instance {
    typename: Option<&'static str>,
    reduce_op: Option<&'static str>,
    /// Whether `[ctx_]` is taken, if the row has it.
    ctx: Option<bool>,
    group: Group,
}

impl Row {
    /// Repeats the row for each TYPENAME of a list in `types`.
    pub const fn over(mut self, typenames: &'static str) -> Self {
        self.typenames = Some(typenames);
        self
    }

    /// Generates the C export too, as a call of this generic function under `crate::capi`.
    pub const fn calls(mut self, core: &'static str) -> Self {
        self.core = Some(core);
        self
    }

    /// Gives the C name, where it is not the C++ one.
    pub const fn in_c(mut self, c_name: &'static str) -> Self {
        self.c_name = Some(c_name);
        self
    }

    /// Lets kernels call the function too. `body` is an expression in `rocshmem::detail`, with
    /// these placeholders beside `TYPE`:
    ///
    /// - `CALL`: the function's name, for checked mode;
    /// - `CTX`: the parameter `ctx`, or the default context where there is none;
    /// - `GROUP`: the threads that call together;
    /// - `WIDTH`, `SCALAR`: the size of `TYPE`, and the machine type behind it;
    /// - `REDUCTION`: the arithmetic that `TYPE` and `OP` select.
    pub const fn on_device(mut self, body: &'static str) -> Self {
        self.device_body = Some(body);
        self
    }

    /// Makes C++ compilers warn of a call, and name the function to use instead.
    pub const fn deprecated_for(mut self, successor: &'static str) -> Self {
        self.successor = Some(successor);
        self
    }

    /// The C++ name, placeholders included.
    pub fn name(&self) -> &'static str {
        self.parts().1
    }

    /// The C name, placeholders included.
    pub fn c_name(&self) -> &'static str {
        self.c_name.unwrap_or(self.name())
    }

    /// The row's host functions.
    pub fn functions(&self) -> Vec<Function> {
        if self.on_host { self.expand() } else { Vec::new() }
    }

    /// The row's device functions.
    pub fn device_functions(&self) -> Vec<Function> {
        if self.device_body.is_some() { self.expand() } else { Vec::new() }
    }

    /// Whether each function exists on both sides.
    pub fn has_twins(&self) -> bool {
        self.on_host && self.device_body.is_some()
    }

    fn expand(&self) -> Vec<Function> {
        let typenames = match self.typenames {
            Some(list) => list.split_whitespace().map(Some).collect(),
            None => vec![None],
        };
        let ctx_forms: &[_] = match self.name().contains("[ctx_]") {
            true => &[Some(false), Some(true)],
            false => &[None],
        };
        let groups = match self.name() {
            name if name.contains("[_GROUP]") => &GROUPS[..],
            name if name.contains("_GROUP") => &GROUPS[1..],
            _ => &GROUPS[..1],
        };
        let mut functions = Vec::new();
        for typename in typenames {
            let reduce_ops = match typename.filter(|_| self.name().contains("_OP_")) {
                Some(typename) => types::reduce_ops(typename).iter().copied().map(Some).collect(),
                None => vec![None],
            };
            for reduce_op in reduce_ops {
                for &ctx in ctx_forms {
                    let instance = |&group| Instance { typename, reduce_op, ctx, group };
                    functions.extend(groups.iter().map(|group| self.function(instance(group))));
                }
            }
        }
        functions
    }

    fn function(&self, instance: Instance) -> Function {
        let (result, name, params) = self.parts();
        let ctx = (instance.ctx == Some(true)).then_some("rocshmem_ctx_t ctx");
        let params = ctx.into_iter().chain(params.split_terminator(", "));
        let params: Vec<_> = params.map(|text| instance.param(text)).collect();
        let takes_ctx = params.first().is_some_and(|param| param.name == "ctx");
        Function {
            name: instance.name(name),
            c_name: instance.name(self.c_name()),
            result: instance.ty(result),
            params,
            successor: self.successor,
            device_body: self.device_body.map(|body| instance.body(body, takes_ctx)),
            core: self.core.map(|path| Core {
                path,
                reduce_op: instance.reduce_op,
                default_ctx: instance.ctx == Some(false),
            }),
        }
    }

    /// The prototype's result, name and parameter list.
    fn parts(&self) -> (&'static str, &'static str, &'static str) {
        let split = || {
            let (head, params) = self.prototype.strip_suffix(')')?.split_once('(')?;
            let (result, name) = head.rsplit_once(' ')?;
            Some((result, name, params))
        };
        split().unwrap_or_else(|| panic!("malformed prototype `{}`", self.prototype))
    }
}

impl Instance {
    fn name(self, pattern: &str) -> String {
        pattern
            .replace("[ctx_]", if self.ctx == Some(true) { "ctx_" } else { "" })
            .replace("[_GROUP]", self.group.suffix)
            .replace("_GROUP", self.group.suffix)
            .replace("TYPENAME", self.typename.unwrap_or_default())
            .replace("OP", &self.reduce_op.unwrap_or_default().to_lowercase())
    }

    fn body(self, pattern: &str, takes_ctx: bool) -> String {
        let mut body = pattern
            .replace("CALL", "ROCSHMEM_DETAIL_CALL")
            .replace("CTX", if takes_ctx { "ctx" } else { "ROCSHMEM_DETAIL_CTX" })
            .replace("GROUP", self.group.cpp);
        if let Some(op) = self.reduce_op {
            body = body.replace("REDUCTION", &format!("Reduction{{SCALAR, ReduceOp::{op}}}"));
        }
        match self.typename {
            Some(typename) => body
                .replace("WIDTH", "sizeof(TYPE)")
                .replace("SCALAR", &format!("Scalar::{}", types::scalar(typename)))
                .replace("TYPE", &types::element_type(typename)),
            None => body,
        }
    }

    fn ty(self, pattern: &str) -> Type {
        match self.typename {
            Some(typename) => Type::parse(&pattern.replace("TYPE", &types::element_type(typename))),
            None => Type::parse(pattern),
        }
    }

    fn param(self, text: &'static str) -> Param {
        let (declaration, default) = match text.split_once(" = ") {
            Some((declaration, default)) => (declaration, Some(default)),
            None => (text, None),
        };
        let (ty, name) = declaration.rsplit_once(' ').expect("a parameter has a type and a name");
        Param { name, ty: self.ty(ty), default }
    }
}
