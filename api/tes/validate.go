package tes

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stowage-dev/stowage/api/fault"
)

// The limits of a task. They keep all but its inputs inside one Temporal payload, one
// Kubernetes object and one exec call.
const (
	// MaxTaskBytes bounds the task's JSON form, inline content included. A larger task is Large.
	MaxTaskBytes = 1 << 20
	// MaxLargeTaskBytes bounds the JSON form of a Large task, and MaxInputs its inputs. Without those, it must be within MaxTaskBytes.
	MaxLargeTaskBytes = 32 << 20
	MaxInputs         = 64_000
	// MaxInputPathParts bounds the parts of all inputs' paths together. Each may be a directory to plan and to make.
	MaxInputPathParts = 2_000_000
	// MaxExecutors bounds the number of executors.
	MaxExecutors = 64
	// MaxNameBytes bounds the task's name.
	MaxNameBytes = 1 << 10
	// MaxTagBytes bounds the keys and values of all tags together.
	MaxTagBytes = 32 << 10
	// MaxArgumentBytes bounds one argument or NAME=value pair, as Linux does.
	MaxArgumentBytes = 128<<10 - 1
	// MaxPathBytes bounds a path inside the container.
	MaxPathBytes = 3 << 10
	// MaxGb bounds ram_gb and disk_gb.
	MaxGb = 1 << 30

	maxFileNameBytes = 255
)

// DevNull is the one device that an executor's streams may name.
const DevNull = "/dev/null"

var extendedResource = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$`)

// Validate returns a fault.List of all that is wrong with the task whatever
// the configuration, or nil.
func (t *Task) Validate() error {
	var v validator
	v.resources(t.Resources)
	if !v.fits(*t) {
		return v.Err()
	}
	v.description(t)
	v.executors(t.Executors)
	v.inputs(t.Inputs)
	v.outputs(t.Outputs)
	for i, volume := range t.Volumes {
		v.belowRoot(fault.Path("volumes").Index(i), volume)
	}
	v.nothingInsideInlineFiles(t)
	return v.Err()
}

type validator struct{ fault.List }

// Large reports whether the task's inputs must go to the installation's archive, rather than into its history.
func (t *Task) Large() bool { return t.jsonBytes() > MaxTaskBytes }

func (t *Task) jsonBytes() int {
	encoded, _ := json.Marshal(t) // Only a number that is refused in any case has no JSON form.
	return len(encoded)
}

func (v *validator) fits(t Task) bool {
	if len(t.Inputs) > MaxInputs {
		v.Add("inputs", "holds %d inputs, and the limit is %d; pass a directory by its URL", len(t.Inputs), MaxInputs)
		return false
	}
	size, parts := t.jsonBytes(), 0
	for _, in := range t.Inputs {
		parts += strings.Count(in.Path, "/")
	}
	t.Inputs = nil
	switch {
	case parts > MaxInputPathParts:
		v.Add("inputs", "have paths of %d parts in all, and the limit is %d", parts, MaxInputPathParts)
	case size > MaxLargeTaskBytes:
		v.Add("", "the task is %d bytes as JSON, and the limit is %d; pass large content by URL", size, MaxLargeTaskBytes)
	case size > MaxTaskBytes && t.jsonBytes() > MaxTaskBytes:
		v.Add("", "without its inputs the task is %d bytes as JSON, and the limit is %d; pass large content as an input", t.jsonBytes(), MaxTaskBytes)
	default:
		return true
	}
	return false
}

func (v *validator) description(t *Task) {
	if len(t.Name) > MaxNameBytes {
		v.Add("name", "is %d bytes long, and the limit is %d", len(t.Name), MaxNameBytes)
	}
	size := 0
	for key, value := range t.Tags {
		size += len(key) + len(value)
	}
	if size > MaxTagBytes {
		v.Add("tags", "hold %d bytes, and the limit is %d", size, MaxTagBytes)
	}
}

func (v *validator) resources(r Resources) {
	at := fault.Path("resources")
	if math.IsNaN(r.CPUCores) || r.CPUCores < 0 || r.CPUCores > math.MaxInt32 {
		v.Add(at.Field("cpu_cores"), "%v must be a number of cores from 0 to %d", r.CPUCores, math.MaxInt32)
	}
	v.size(at.Field("ram_gb"), r.RAMGb)
	v.size(at.Field("disk_gb"), r.DiskGb)

	at = at.Field("backend_parameters")
	if count := r.Parameter(GPUCount); count != "" {
		if _, err := strconv.ParseUint(count, 10, 16); err != nil {
			v.Add(at.Field(string(GPUCount)), "%q must be a whole number of GPUs", count)
		}
	}
	if name := r.Parameter(GPUResource); name != "" && !extendedResource.MatchString(name) {
		v.Add(at.Field(string(GPUResource)), `%q must name a Kubernetes extended resource, such as "amd.com/gpu"`, name)
	}
	for _, name := range []Parameter{OptionalOutputs, KeepWorkspaceOnRetry} {
		if _, err := strconv.ParseBool(cmp.Or(r.Parameter(name), "false")); err != nil {
			v.Add(at.Field(string(name)), `%q must be "true" or "false"`, r.Parameter(name))
		}
	}
	if text := r.Parameter(Timeout); text != "" && r.Timeout() <= 0 {
		v.Add(at.Field(string(Timeout)), `%.64q must be a duration above zero with a unit, such as "90m" or "2h30m"`, text)
	}
	if text, gb := r.Parameter(MaxRAMGb), r.MaxRAMGb(); text != "" && (math.IsNaN(gb) || gb <= 0 || gb > MaxGb) {
		v.Add(at.Field(string(MaxRAMGb)), "%.64q must be a number of gigabytes above 0 and at most %d", text, MaxGb)
	}
	if r.BackendParametersStrict {
		for _, key := range r.UnsupportedParameters() {
			v.Add(at.Field(key), "is not supported, and backend_parameters_strict is set; the supported keys are %v", Parameters())
		}
	}
}

func (v *validator) size(at fault.Path, gb float64) {
	if math.IsNaN(gb) || gb < 0 || gb > MaxGb {
		v.Add(at, "%v must be a number of gigabytes from 0 to %d", gb, MaxGb)
	}
}

func (v *validator) executors(executors []Executor) {
	at := fault.Path("executors")
	switch {
	case len(executors) == 0:
		v.Add(at, "must hold at least one executor, with an image and a command")
	case len(executors) > MaxExecutors:
		v.Add(at, "holds %d executors, and the limit is %d", len(executors), MaxExecutors)
	}
	for i, e := range executors {
		v.executor(at.Index(i), e)
	}
}

func (v *validator) executor(at fault.Path, e Executor) {
	switch {
	case e.Image == "":
		v.Add(at.Field("image"), "is required")
	case strings.ContainsFunc(e.Image, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }):
		v.Add(at.Field("image"), `%q must be an image reference such as "alpine:3.21"`, e.Image)
	}
	if len(e.Command) == 0 || e.Command[0] == "" {
		v.Add(at.Field("command"), "must start with the program to run")
	}
	for i, argument := range e.Command {
		v.argument(at.Field("command").Index(i), argument)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		if name == "" || strings.Contains(name, "=") {
			v.Add(at.Field("env"), `the name %q must not be empty or contain "="`, name)
		}
		v.argument(at.Field("env").Field(name), name+"="+e.Env[name])
	}
	if e.Workdir != "" {
		v.path(at.Field("workdir"), e.Workdir)
	}
	for _, stream := range [][2]string{{"stdin", e.Stdin}, {"stdout", e.Stdout}, {"stderr", e.Stderr}} {
		if stream[1] != "" {
			v.belowRoot(at.Field(stream[0]), stream[1])
		}
	}
}

func (v *validator) argument(at fault.Path, text string) {
	if len(text) > MaxArgumentBytes {
		v.Add(at, "is %d bytes long, and Linux allows %d; pass it as an inline input", len(text), MaxArgumentBytes)
	}
	v.text(at, text)
}

// text refuses what JSON or the kernel could not carry unchanged.
func (v *validator) text(at fault.Path, text string) {
	if strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		v.Add(at, "must be UTF-8 text with no NUL byte")
	}
}

func (v *validator) inputs(inputs []Input) {
	first := map[string]int{}
	for i, in := range inputs {
		at := fault.Path("inputs").Index(i)
		v.fileType(at, in.Type)
		if in.Type == Directory && in.Snapshot() == "" {
			v.path(at.Field("path"), in.Path)
		} else {
			v.belowRoot(at.Field("path"), in.Path)
		}
		v.source(at, in)
		// Pipelines repeat an input that two variables name, which is harmless.
		if j, seen := first[path.Clean(in.Path)]; !seen {
			first[path.Clean(in.Path)] = i
		} else if in.Path != "" && !sameSource(in, inputs[j]) {
			v.Add(at.Field("path"), "%q is also the path of inputs[%d], which has another source", in.Path, j)
		}
	}
}

func (v *validator) source(at fault.Path, in Input) {
	switch {
	case in.Inline() && in.Type == Directory:
		v.Add(at.Field("content"), "cannot fill a DIRECTORY; give a url, or use volumes for an empty directory")
	case in.Inline() && !utf8.ValidString(*in.Content):
		v.Add(at.Field("content"), "must be UTF-8 text; pass other bytes by URL")
	case in.Inline():
	case in.URL == "":
		v.Add(at, "needs a url or content")
	default:
		if _, err := ParseLocation(in.URL); err != nil {
			v.Add(at.Field("url"), "%q %v", in.URL, err)
		}
	}
}

func sameSource(a, b Input) bool {
	if a.Inline() && b.Inline() {
		return *a.Content == *b.Content
	}
	return a.Inline() == b.Inline() && a.URL == b.URL
}

// outputs refuses two files for one URL. Directories and wildcards may share
// one, and whether their files collide shows only at the upload.
func (v *validator) outputs(outputs []Output) {
	first := map[Location]int{}
	for i, out := range outputs {
		at := fault.Path("outputs").Index(i)
		v.output(at, out)
		location, err := ParseLocation(out.Destination())
		if err != nil || out.Wildcard() || out.Type == Directory || strings.HasSuffix(out.URL, "/") {
			continue
		}
		if j, seen := first[location]; !seen {
			first[location] = i
		} else if other := outputs[j].Path; path.Clean(other) != path.Clean(out.Path) {
			v.Add(at.Field("url"), "%q is also the URL of outputs[%d], so %s and %s cannot both be stored; if they are directories, give them the type DIRECTORY",
				out.URL, j, other, out.Path)
		}
	}
}

func (v *validator) output(at fault.Path, out Output) {
	v.fileType(at, out.Type)
	v.belowRoot(at.Field("path"), out.Path)
	switch location, err := ParseLocation(out.URL); {
	case out.URL == "":
		v.Add(at.Field("url"), "is required")
	case err != nil:
		v.Add(at.Field("url"), "%q %v", out.URL, err)
	case slices.Contains([]Scheme{SchemeSnapshot, SchemeFTP, SchemeDRS}, location.Scheme):
		v.Add(at.Field("url"), "%q cannot be written; an output needs the URL of a file, or of an object in a bucket", out.URL)
	}
	switch {
	case !out.Wildcard():
	case out.PathPrefix == "":
		v.Add(at.Field("path_prefix"), "is required, because the path %q has wildcards", out.Path)
	case !strings.HasPrefix(path.Clean(out.Path), path.Clean(out.PathPrefix)):
		v.Add(at.Field("path_prefix"), "%q must be the start of the path %q", out.PathPrefix, out.Path)
	}
}

func (v *validator) fileType(at fault.Path, t FileType) {
	if t != "" && t != File && t != Directory {
		v.Add(at.Field("type"), "%q must be FILE or DIRECTORY", t)
	}
}

func (v *validator) path(at fault.Path, name string) {
	parts := strings.Split(name, "/")
	switch {
	case name == "":
		v.Add(at, "is required")
	case len(name) > MaxPathBytes:
		v.Add(at, "is %d bytes long, and the limit is %d", len(name), MaxPathBytes)
	case !path.IsAbs(name):
		v.Add(at, "%q must be an absolute path", name)
	case slices.Contains(parts, ".."):
		v.Add(at, `%q must not contain ".."`, name)
	case slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxFileNameBytes }):
		v.Add(at, "has a file name longer than %d bytes", maxFileNameBytes)
	default:
		v.text(at, name)
	}
}

func (v *validator) belowRoot(at fault.Path, name string) {
	v.path(at, name)
	if path.Clean(name) == "/" && !strings.Contains(name, "..") {
		v.Add(at, "must name something below /")
	}
}

// nothingInsideInlineFiles refuses a path that needs an inline file to be a
// directory. What a URL holds is known only when it is fetched.
func (v *validator) nothingInsideInlineFiles(t *Task) {
	files := map[string]int{}
	for i, in := range t.Inputs {
		if in.Inline() && path.IsAbs(in.Path) {
			files[path.Clean(in.Path)] = i
		}
	}
	for _, use := range t.Paths() {
		if len(use.Path) > MaxPathBytes {
			continue // It is refused already, and the walk is quadratic in its length.
		}
		for dir := use.Dir; path.IsAbs(dir) && dir != "/"; dir = dir[:strings.LastIndexByte(dir, '/')] {
			if i, found := files[dir]; found {
				v.Add(use.Field, "needs %q to be a directory, but inputs[%d] makes it a file", dir, i)
			}
		}
	}
}
