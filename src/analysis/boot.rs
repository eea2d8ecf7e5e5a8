//! Tells from stacks which file was being loaded, and for which gem or initializer.

use super::{Place, Selection};
use crate::memory;
use crate::profile::{LabelsId, Origin, Profile, Sample, Thread};
use crate::stack_table::{Func, FuncId, StackId, StackTable};

const INITIALIZER_RUN: &str = "Rails::Initializable::Initializer#run";
/// The files that call the blocks of `on_load` and `after_initialize`, and of `to_prepare`.
const LOAD_HOOKS: &str = "active_support/lazy_load_hooks.rb";
const CALLBACKS: &str = "active_support/callbacks.rb";
/// How many files deep one sample's loader is looked for.
const MOST_NESTED: usize = 100;

/// What a frame does towards loading code.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// `require`, or what RubyGems, Bundler, Bootsnap and Zeitwerk wrap it in.
    Require,
    Load,
    /// A loaded file's own code. From cached bytecode, it has the name of a script's.
    File,
    /// A file that is still being loaded when the program ends, such as `exe/rspec`.
    Program,
    Other,
}

/// The frames that a stack's part of the boot is charged to, as in a [`BootPart`].
#[derive(Clone, Copy)]
struct Owners {
    owner: StackId,
    initializer: Option<StackId>,
}

pub struct Loads<'a> {
    profile: &'a Profile,
    roles: Vec<Role>,
    /// By stack, the outermost wrapper of a loader that has yet to begin its file.
    pending: Vec<Option<StackId>>,
    /// By stack, its innermost file.
    files: Vec<Option<StackId>>,
}

/// Some of the boot's time or memory, and the stacks that say whose it is.
pub struct BootPart {
    pub stack: StackId,
    /// The innermost initializer, hook or file of the application's, or the file that began a gem's
    /// loading.
    pub owner: StackId,
    pub initializer: Option<StackId>,
    /// Seconds, or the bytes of objects.
    pub amount: f64,
    /// The part of the seconds without a CPU.
    pub cpu_wait: f64,
}

impl<'a> Loads<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let table = &*profile.stacks;
        let mut roles = memory::collect(table.funcs.iter().map(role_by_name));
        for node in &table.stacks {
            let func = table[node.frame].func;
            if node
                .parent
                .is_some_and(|up| roles[table.leaf(up).func.index()].is_loader())
                && matches!(&*table[func].name, "<main>" | "<compiled>")
            {
                roles[func.index()] = role_of_file(&table[func]);
            }
        }
        let role = |stack| roles[table.leaf(stack).func.index()];
        let pending = inherited(table, |stack, above: Option<StackId>| match role(stack) {
            Role::Require | Role::Load => above.or(Some(stack)),
            Role::File | Role::Program => None,
            Role::Other => above,
        });
        let files = inherited(table, |stack, above| {
            (role(stack) == Role::File).then_some(stack).or(above)
        });
        Self {
            profile,
            roles,
            pending,
            files,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.roles.iter().all(|&role| role == Role::Other)
    }

    pub fn is_file(&self, func: FuncId) -> bool {
        self.roles[func.index()] == Role::File
    }

    /// Whether the stack is finding or compiling a file, and has yet to run it.
    pub fn is_preparing(&self, stack: StackId) -> bool {
        self.pending[stack.index()].is_some()
    }

    /// The innermost file that is being loaded.
    pub fn file_of(&self, stack: StackId) -> Option<StackId> {
        self.files[stack.index()]
    }

    /// The samples that were finding or parsing a file, each [moved](Self::mover) to that file.
    pub fn moved_samples(&self, thread: &Thread) -> Vec<Sample> {
        let (mut mover, latest_first) = (self.mover(), thread.samples.iter().rev());
        let moved = latest_first.filter_map(|it| {
            Some(Sample {
                stack: mover(it.stack)?,
                ..*it
            })
        });
        let mut moved = memory::collect(moved);
        moved.reverse();
        moved
    }

    /// A stack doesn't say which file a loader is finding or parsing. So each such stack moves to
    /// the file that the same call is next seen to run, or if there is none, to the caller. The
    /// function takes a thread's stacks, the latest first, and gives None for those that stay.
    pub fn mover(&self) -> impl FnMut(StackId) -> Option<StackId> {
        let table = &*self.profile.stacks;
        let caller = |call: StackId| table[call].parent;
        let mut next = None;
        move |stack| {
            let moved = self.pending[stack.index()].map(|call| {
                let outer_file = |&file: &StackId| self.files[table[file].parent?.index()];
                let innermost = next.and_then(|next: StackId| self.files[next.index()]);
                let is_its = |file: &StackId| {
                    let loader = table[*file].parent.and_then(|up| self.pending[up.index()]);
                    loader.is_some_and(|loader| caller(loader) == caller(call))
                };
                let mut files = std::iter::successors(innermost, outer_file).take(MOST_NESTED);
                files.find(is_its).or(caller(call)).unwrap_or(call)
            });
            next = moved.or(Some(stack));
            moved
        }
    }

    /// The items that loaded code or ran an initializer, outside any request. A file has its own
    /// finding and parsing only if `of` has the stacks of [`Self::moved_samples`].
    pub fn boot(&self, of: &Selection) -> Vec<BootPart> {
        let (table, roots) = (&*self.profile.stacks, &self.profile.meta.roots);
        let origins = memory::collect(table.funcs.iter().map(|func| roots.locate_func(func).0));
        let owners = inherited(table, |stack, above| self.owners(stack, above, &origins));
        let unlabelled = of
            .items
            .iter()
            .filter(|item| item.labels == LabelsId::default());
        memory::collect(unlabelled.filter_map(|item| {
            let Owners { owner, initializer } = owners[item.stack.index()]?;
            Some(BootPart {
                stack: item.stack,
                owner,
                initializer,
                amount: item.tally.amount,
                cpu_wait: item.cpu_wait,
            })
        }))
    }

    /// `origins` is by function.
    fn owners(&self, stack: StackId, above: Option<Owners>, origins: &[Origin]) -> Option<Owners> {
        if self.begins_initializer(stack)
            || above.is_some_and(|it| self.begins_hook(stack, it, origins))
        {
            return Some(Owners {
                owner: stack,
                initializer: Some(stack),
            });
        }
        let is_gems_file = |stack| {
            let place = || Place::of_method(self.profile, self.func(stack));
            self.role(stack) == Role::File && place().library().is_some_and(|it| it != "bundler")
        };
        let is_required =
            || self.callers(stack).next().map(|up| self.role(up)) == Some(Role::Require);
        match (self.role(stack), above) {
            (Role::Program, _) => None,
            (Role::File, None) if !is_required() => None,
            (Role::File, Some(it)) if is_gems_file(it.owner) && is_gems_file(stack) => above,
            (Role::File, _) => Some(Owners {
                owner: stack,
                initializer: above.and_then(|it| it.initializer),
            }),
            _ => above,
        }
    }

    /// Whether the frame is the block of an `initializer`, or a file in `config/initializers`.
    fn begins_initializer(&self, stack: StackId) -> bool {
        let is_run = |up| &*self.func(up).name == INITIALIZER_RUN;
        let is_block = self.callers(stack).nth(1).is_some_and(is_run);
        (is_block && self.profile.stacks.leaf(stack).line > 0)
            || (self.role(stack) == Role::File && is_initializer(self.func(stack)))
    }

    /// Whether Rails calls the frame for the application or a gem, which registered it earlier.
    fn begins_hook(&self, stack: StackId, above: Owners, origins: &[Origin]) -> bool {
        let origin = |stack| origins[self.profile.stacks.leaf(stack).func.index()];
        if self.role(stack) != Role::Other || !matches!(origin(stack), Origin::App | Origin::Gem) {
            return false;
        }
        let caller = (self.callers(stack).take(2)).find(|&up| origin(up) != Origin::CFunction);
        let is_from = |file| caller.is_some_and(|up| self.func(up).filename().ends_with(file));
        let is_in_rails =
            above.initializer == Some(above.owner) && origin(above.owner) == Origin::Rails;
        is_from(LOAD_HOOKS) || (is_in_rails && (origin(stack) == Origin::App || is_from(CALLBACKS)))
    }

    fn callers(&self, stack: StackId) -> impl Iterator<Item = StackId> {
        let table = &*self.profile.stacks;
        std::iter::successors(table[stack].parent, |&up| table[up].parent)
    }

    fn func(&self, stack: StackId) -> &'a Func {
        &self.profile.stacks[self.profile.stacks.leaf(stack).func]
    }

    fn role(&self, stack: StackId) -> Role {
        self.roles[self.profile.stacks.leaf(stack).func.index()]
    }
}

impl Role {
    fn is_loader(self) -> bool {
        matches!(self, Self::Require | Self::Load)
    }
}

/// By stack, what `step` makes of it and of its caller's value.
fn inherited<T: Copy>(
    table: &StackTable,
    step: impl Fn(StackId, Option<T>) -> Option<T>,
) -> Vec<Option<T>> {
    let mut values = memory::filled(None, table.stacks.len());
    for (index, node) in table.stacks.iter().enumerate() {
        values[index] = step(
            StackId(index as u32),
            node.parent.and_then(|up| values[up.index()]),
        );
    }
    values
}

fn role_by_name(func: &Func) -> Role {
    match &*func.name {
        "<top (required)>" => role_of_file(func),
        "Kernel#load" | "Kernel.load" => Role::Load,
        name if name.starts_with("Kernel") && name.contains("require") => Role::Require,
        name if name.ends_with("replace_require") => Role::Require,
        _ => Role::Other,
    }
}

/// Whether the function is an initializer, or the top of a file that ends before the program does.
pub(super) fn is_booting(func: &Func) -> bool {
    &*func.name == INITIALIZER_RUN
        || &*func.name == "Rails::Application#initialize!"
        || role_by_name(func) == Role::File
}

fn is_initializer(func: &Func) -> bool {
    func.filename().contains("config/initializers/")
}

fn role_of_file(func: &Func) -> Role {
    let mut parts = func.filename().rsplit(['/', ':']);
    match (parts.next(), parts.next()) {
        (_, Some("bin" | "exe" | "libexec")) | (Some("commands.rb" | "cli.rb"), Some("rails")) => {
            Role::Program
        }
        _ => Role::File,
    }
}
