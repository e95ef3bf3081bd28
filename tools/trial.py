"""Temporary: `serve` or `branches`, for a choice between designs."""
import os, random, statistics, sys, time
import numpy as np, onnx, torch, ingot
from benchmarks import seeded_graphs as sg

TARGET = os.environ.get("TARGET", "cuda")
def build(g, out, dims=None):
    m = onnx.load_from_string(g.finish(out))
    for i, n in (dims or {}).items():
        m.graph.input[0].type.tensor_type.shape.dim[i].dim_param = n
    return m.SerializeToString()

def bert():
    g = sg.Graph(np.float16); x = g.layer_norm(g.input("x", 1, 16, 768), 768)
    for _ in range(12):
        x = g.layer_norm(g.op("Add", x, sg._attention(g, x, 768)), 768)
        x = g.layer_norm(g.op("Add", x, sg._feed_forward(g, x, 768)), 768)
    return build(g, x, {0: "batch", 1: "length"})

def inception(side, c):
    g = sg.Graph(np.float16); conv = lambda x, a, b, w: g.op("Relu", g.convolution(x, a, b, w))
    x = conv(g.input("x", 1, 8, side, side), 8, 4 * c, 3)
    for _ in range(6):
        a = conv(x, 4 * c, c, 1)
        b = conv(conv(x, 4 * c, c, 1), c, c, 3)
        d = conv(conv(conv(conv(x, 4 * c, c, 1), c, c, 3), c, c, 3), c, c, 3)
        e = conv(g.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4), 4 * c, c, 1)
        x = g.op("Concat", a, b, d, e, axis=1)
    return build(g, x)

def towers(n, depth):
    g = sg.Graph(np.float16); x = g.input("x", 32, 256); ends = []
    for _ in range(n):
        y = x
        for _ in range(depth):
            y = g.op("Tanh", g.linear(y, 256, 256))
        ends.append(y)
    return build(g, g.op("Concat", *ends, axis=1))

def resnet():
    G = sg.Graph; sg.Graph = lambda t: G(np.float16); made = build(*sg.resnet50(1, False)); sg.Graph = G
    return made

def seconds(exe, x, y):
    start = time.perf_counter(); exe.run({"x": x}, y); host = time.perf_counter() - start
    exe.synchronize(); return time.perf_counter() - start, host

def load(name, make):
    path = f"/tmp/trial-{name}.ingot"
    if not os.path.exists(path):
        ingot.parse_onnx_buffer(make()).compile(TARGET).save(path)
    return path

if sys.argv[1] == "serve":
    path = load("bert", bert); DEVICE = os.environ.get("DEVICE", "cuda")
    drawn = random.Random(0).sample([(b, n) for b in range(1, 9) for n in range(16, 257)], 800)
    def make(s):
        x = torch.randn(*s, 768, device=DEVICE, dtype=torch.half); return x, torch.full_like(x, torch.nan)
    early, tensors, truth = [make(s) for s in [(9, 257), *drawn[::2]]], [make(s) for s in drawn[1::2]], None
    for mode, head, threads in [("direct", 0, 32), ("pieces", 0, 32), ("patch", 0, 32), ("patch", 0, 4), ("patch", 4, 32), ("patch", 8, 32), ("patch", 14, 32)]:
        os.environ.update(INGOT_TRIAL_CHANGING=mode, INGOT_TRIAL_HEAD=str(head), INGOT_TRIAL_THREADS=str(threads))
        exe = ingot.load(path); name = exe.outputs[0].name
        calls = [(x, {name: y}) for x, y in tensors]
        def clear():
            for _, y in tensors: y.fill_(torch.nan)
            torch.cuda.synchronize()
        unequal = lambda: sum(not torch.equal(a, y) for a, (_, y) in zip(truth, tensors))
        seconds(exe, early[0][0], {name: early[0][1]}); free = torch.cuda.mem_get_info()[0]
        for x, y in early: seconds(exe, x, {name: y})
        print(f"== {mode} head {head} threads {threads}; MB for graphs", (free - torch.cuda.mem_get_info()[0]) >> 20)
        clear(); runs = [np.array([seconds(exe, *c) for c in calls]) for _ in range(2)]
        first = truth is None; truth = truth or [y.clone() for _, y in tensors]; wrong = unequal(); clear()
        start = time.perf_counter()
        for x, y in calls: exe.run({"x": x}, y)
        exe.synchronize(); print(f"queued {(time.perf_counter() - start) / 400 * 1e6:.0f}; unequal", wrong, unequal())
        if first or head == 14:
            runs.append(np.array([[seconds(exe, *c) for _ in range(4)][-1] for c in calls])); print("repeated is last; unequal", unequal())
        for r in runs:
            print(f"mean {r[:,0].mean()*1e6:.0f} median {np.median(r[:,0])*1e6:.0f} p99 {np.quantile(r[:,0],.99)*1e6:.0f} host {r[:,1].mean()*1e6:.0f} host median {np.median(r[:,1])*1e6:.0f}")
        del exe
else:
    for label, make in {"inception14": lambda: inception(14, 64), "inception28": lambda: inception(28, 64), "towers2x4": lambda: towers(2, 4), "towers4x8": lambda: towers(4, 8), "resnet": resnet}.items():
        path, first = load(label, make), None
        for mode in "01":
            os.environ["INGOT_TRIAL_BRANCHES"] = mode
            exe = ingot.load(path); key = exe.inputs[0].name; torch.manual_seed(0)
            x = {key: torch.randn(*exe.inputs[0].dims, device=os.environ.get("DEVICE", "cuda")).half()}
            y = torch.as_tensor(exe.run(x)[0]).clone(); out = {exe.outputs[0].name: y}
            def timed(n):
                start = time.perf_counter()
                for _ in range(n): exe.run(x, out)
                host = time.perf_counter() - start; exe.synchronize(); return (time.perf_counter() - start) / n * 1e6, host / n * 1e6
            n = 1 if "DEVICE" in os.environ else 100
            one = np.median([timed(1) for _ in range(n)], 0); many = timed(n); first = y.clone() if first is None else first
            print(label, "branches", mode, f"alone {one[0]:.1f} host {one[1]:.1f} queued {many[0]:.1f} equal {torch.equal(first, y)}", flush=True)
