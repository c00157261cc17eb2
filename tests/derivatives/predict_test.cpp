// Derivatives on a model, against dual numbers in float64.
#include <thread>

#include "tests/derivatives/subject.h"

#if MGPU_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

namespace mgpu_test {
namespace {

constexpr mgpu_executor BOTH[] = {MGPU_EXECUTOR_AUTO, MGPU_EXECUTOR_LAYERED};

class Derivatives : public BackendTest {
protected:
    void check(const Subject &s, const dual::Derivatives &exact, const Choice &choice) {
        const std::vector<Table> expected = choice.arrays_from(exact);
        std::vector<Table> blank = expected;
        for (Table &t : blank)
            t = t * NAN;
        const DerivativeArrays found(device, choice, blank, random);
        const Input x(
            device, s.x,
            random_strides(random, s.x.rows, s.x.cols, random.coin() ? MGPU_F32 : MGPU_F64));
        ok(mgpu_model_derivatives(s.model, x, &found));
        for (int i = 0; i < 4; i++)
            if (found.arrays[i]) {
                EXPECT_TRUE(nearly(found.arrays[i]->read(), expected[i])) << "array " << i;
            }
    }

    void check_products(const Subject &s, const dual::Derivatives &exact) {
        const int64_t rows = s.x.rows, inputs = s.n.inputs, outputs = s.n.outputs;
        const Table v = random.uniform(rows, inputs), u = random.uniform(rows, outputs);
        Table forward(rows, outputs), reverse(rows, inputs);
        for (int64_t r = 0; r < rows; r++)
            for (int64_t c = 0; c < outputs * inputs; c++) {
                forward(r, c / inputs) += exact.jacobian(r, c) * v(r, c % inputs);
                reverse(r, c % inputs) += exact.jacobian(r, c) * u(r, c / inputs);
            }
        const Output y(device, rows, outputs), jv(device, rows, outputs),
            uj(device, rows, inputs, random_strides(random, rows, inputs, MGPU_F64));
        ok(mgpu_model_jvp(s.model, Input(device, s.x),
                          Input(device, v, random_strides(random, rows, inputs, MGPU_F64)), {},
                          jv));
        ok(mgpu_model_vjp(s.model, Input(device, s.x), Input(device, u), y, uj));
        EXPECT_TRUE(nearly(jv.read(), forward));
        EXPECT_TRUE(nearly(uj.read(), reverse));
        EXPECT_TRUE(nearly(y.read(), exact.outputs));
    }

    // Forward mode to the second order, and reverse mode.
    void check_both_modes(const Subject &s) {
        const dual::Derivatives exact = s.exact();
        check(s, exact, {true, true, true, true, false, all_of(s.n.inputs)});
        check(s, exact, {});
    }

    Table jacobian_of(const Model &model, const Table &x) const {
        const Output jacobian(device, x.rows, x.cols * network_of(model).outputs, {MGPU_F64});
        ok(mgpu_model_jacobian(model, Input(device, x, {MGPU_F64}), {}, jacobian));
        return jacobian.read();
    }

    Random random{test_seed() + 5};
};
MGPU_TEST_ON(backends, Derivatives);

TEST_P(Derivatives, OfEachActivation) {
    for (const mgpu_executor executor : BOTH)
        for (int f = MGPU_ACTIVATION_RELU; f <= MGPU_ACTIVATION_MISH; f++) {
            SCOPED_TRACE(testing::Message() << "activation " << f << ", executor " << executor);
            Builder b(3);
            b.dense(b.dense(b.add("exp", {0}), 19, static_cast<mgpu_activation>(f)), 2);
            check_both_modes({b.make(device, on_executor(executor)), random, 3});
        }
}

TEST_P(Derivatives, OfEachFunction) {
    for (const mgpu_executor executor : BOTH)
        for (const mgpu_op *op : function_ops) {
            SCOPED_TRACE(testing::Message() << op->name << ", executor " << executor);
            Builder b(3);
            add_function(b, *op);
            check_both_modes({b.make(device, on_executor(executor)), random, 2});
        }
}

TEST_P(Derivatives, OfRandomNetworksAndEnsembles) {
    for (int trial = 0; trial < (brief() || simulated() ? 16 : 60); trial++) {
        SCOPED_TRACE(testing::Message() << "trial " << trial);
        Builder b(1 + random.below(5));
        add_random_nodes(b, random, 18, 1 + random.below(4));
        const Subject s(b.make(device, on_executor(BOTH[trial % 2]), trial % 3 ? 1 : 2), random,
                        random.pick({1, 5, 9, 35}));
        const dual::Derivatives exact = s.exact();
        check(s, exact, Choice::any(random, s.n.inputs, true));
        check(s, exact, Choice::any(random, s.n.inputs, false));
        check_products(s, exact);
    }
}

// The units are far beyond a float's range, and differ between the inputs.
TEST_P(Derivatives, AreInTheCallersUnits) {
    const double in[] = {1e-30, 3e-30, 1e25}, out[] = {1e40, 2e-50}, centres[] = {2e-30, 0, -1e25};
    for (const mgpu_executor executor : BOTH) {
        mgpu_model_options options = on_executor(executor, "9:tanh");
        options.standardize_inputs = options.standardize_targets = true;
        options.input_scale = 2;
        const Subject s(Model(device, 3, 2, options), random, 4);
        ok(mgpu_model_write_statistics(s.model, MGPU_SIDE_INPUTS, centres, in, 3));
        ok(mgpu_model_write_statistics(s.model, MGPU_SIDE_TARGETS, out, out, 2));
        const Table x = tabulate(
            4, 3, [&](int64_t r, int64_t c) { return (s.x(r, c) * in[c] + centres[c]) / 2; });
        const auto per_unit = [&](int order) {
            return tabulate(1, 6, [&](int64_t, int64_t c) {
                return std::pow(in[c % 3] / 2, order) / out[c / 3];
            });
        };
        const dual::Derivatives exact = s.exact();
        EXPECT_TRUE(nearly(jacobian_of(s.model, x) * per_unit(1), exact.jacobian));

        const Output y(device, 4, 2, {MGPU_F64}), second(device, 4, 6, {MGPU_F64}),
            laplacian(device, 4, 2, {MGPU_F64});
        auto wanted = defaults(mgpu_derivatives_init);
        wanted.outputs = y, wanted.second = second, wanted.laplacian = laplacian;
        ok(mgpu_model_derivatives(s.model, Input(device, x, {MGPU_F64}), &wanted));
        const Table per_output = {{1 / out[0], 1 / out[1]}};
        EXPECT_TRUE(nearly(y.read() * per_output, exact.outputs + Table(1, 2, 1)));
        EXPECT_TRUE(nearly(second.read() * per_unit(2), exact.second));
        EXPECT_TRUE(nearly(laplacian.read() * per_output * 1e-60,
                           laplacian_of(second.read(), 2, {0, 1, 2}) * per_output * 1e-60));
    }
}

TEST_P(Derivatives, OfARowHaveTheSameBitsInAnyCall) {
    for (const mgpu_executor executor : BOTH)
        for (const int64_t outputs : {2, 5}) {
            const Subject s(
                Model(device, 4, outputs, on_executor(executor, "37:tanh,norm,21:gelu")), random,
                150);
            const Table all = jacobian_of(s.model, s.x);
            for (const int64_t rows : {1, 7})
                EXPECT_EQ(jacobian_of(s.model, slice_rows(s.x, 141, rows)).values,
                          slice_rows(all, 141, rows).values);
        }
}

TEST_P(Derivatives, FollowTheWeights) {
    for (const mgpu_executor executor : BOTH) {
        Subject s(Model(device, 4, 2, on_executor(executor, "9:tanh")), random, 3);
        EXPECT_TRUE(nearly(jacobian_of(s.model, s.x), s.exact().jacobian));
        s.parameters = randomize(s.model, random);
        EXPECT_TRUE(nearly(jacobian_of(s.model, s.x), s.exact().jacobian));
        const Trainer trainer(s.model, nullptr, showing_gradients(regression()).trainer_options());
        for (int step = 0; step < 2; step++) {
            ok(mgpu_trainer_step(trainer, Input(device, s.x), Input(device, Table(3, 2, 1)),
                                 nullptr));
            s.parameters = s.model.read();
            EXPECT_TRUE(nearly(jacobian_of(s.model, s.x), s.exact().jacobian));
        }
    }
}

TEST_P(Derivatives, FollowARunOnADataSetInItsHooks) {
    for (const mgpu_executor executor : BOTH) {
        Subject s(Model(device, 6, 3, on_executor(executor, "9:tanh")), random, 2);
        const Dataset data(device, regression().examples);
        Trainer trainer(s.model, data, showing_gradients(regression()).trainer_options());
        trainer.watch_every(1, [&](const mgpu_progress &) {
            s.parameters = s.model.read();
            EXPECT_TRUE(nearly(jacobian_of(s.model, s.x), s.exact().jacobian));
            return MGPU_OK;
        });
        trainer.run(3);
    }
}

TEST_P(Derivatives, OfWideLayersAndOfHostArraysInSeveralPasses) {
    for (const char *layers : {"7:silu", "260:silu"}) {
        mgpu_model_options options = model_options(layers);
        options.inference_batch_size = 8;
        const Subject s(Model(device, 3, 2, options), random, 7);
        Table x = s.x, y(7, 2), jacobian(7, 6);
        const auto host = [](Table &t) {
            return mgpu_matrix_packed(t.values.data(), MGPU_F64, t.rows, t.cols);
        };
        ok(mgpu_model_jacobian(s.model, host(x), host(y), host(jacobian)));
        EXPECT_TRUE(nearly(y, s.exact().outputs));
        EXPECT_TRUE(nearly(jacobian, s.exact().jacobian));
    }
}

TEST_P(Derivatives, ShowANaNInput) {
    for (const mgpu_executor executor : BOTH)
        for (const int64_t outputs : {1, 3}) {
            const Subject s(Model(device, 2, outputs, on_executor(executor, "9")), random, 2);
            const Table found = jacobian_of(s.model, {{NAN, 1}, {s.x(1, 0), s.x(1, 1)}});
            EXPECT_TRUE(std::isnan(found(0, 0)) && std::isnan(found(0, 1)));
            EXPECT_TRUE(nearly(slice_rows(found, 1, 1), slice_rows(s.exact().jacobian, 1, 1)));
        }
}

TEST_P(Derivatives, IgnoreNaNInTheBranchThatIsNotTaken) {
    for (const mgpu_executor executor : BOTH) {
        Builder b(2);
        const int is_positive = b.add("less", {b.add("neg", {0}), 0});
        b.add("row_sum", {b.add("where", {is_positive, b.add("sqrt", {0}), b.add("mul", {0, 0})})});
        const Model model = b.make(device, on_executor(executor));
        EXPECT_TRUE(nearly(jacobian_of(model, {{4, -3}}), {{0.25, -6}}));
        const Output second(device, 1, 2);
        auto wanted = defaults(mgpu_derivatives_init);
        wanted.second = second;
        ok(mgpu_model_derivatives(model, Input(device, {{4, -3}}), &wanted));
        EXPECT_TRUE(nearly(second.read(), {{-1.0 / 32, 2}}));
    }
}

TEST_P(Derivatives, ComeToAnyThreadsAtOnce) {
    const Subject s(Model(device, 4, 2, model_options("9:tanh")), random, 60);
    const Table expected = jacobian_of(s.model, s.x);
    std::vector<Table> found(3, Table(60, 8));
    std::vector<std::thread> threads;
    threads.reserve(found.size());
    for (Table &own : found)
        threads.emplace_back([&] {
            for (int i = 0; i < (device.is_gpu() ? 1 : 200); i++)
                ok(mgpu_model_jacobian(s.model,
                                       mgpu_matrix_packed(s.x.values.data(), MGPU_F64, 60, 4), {},
                                       mgpu_matrix_packed(own.values.data(), MGPU_F64, 60, 8)));
        });
    for (std::thread &thread : threads)
        thread.join();
    for (const Table &own : found)
        EXPECT_EQ(own.values, expected.values);
}

TEST_P(Derivatives, RefuseBadArgumentsByName) {
    const Model model(device, 3, 2, model_options("5"));
    const Output x(device, Table(4, 3)), y(device, 4, 2), jacobian(device, 4, 6);
    EXPECT_TRUE(refused(mgpu_model_jacobian(model, x, y, y), "jacobian"));
    EXPECT_TRUE(refused(mgpu_model_vjp(model, x, y, {}, x), "products and inputs overlap"));
    EXPECT_TRUE(refused(mgpu_model_jvp(model, x, y, {}, y), "vectors"));
    auto wanted = defaults(mgpu_derivatives_init);
    EXPECT_TRUE(refused(mgpu_model_derivatives(model, x, &wanted), "are all empty"));
    const int along[] = {3, 1, 1};
    wanted.laplacian = y, wanted.along = along, wanted.along_count = 1;
    EXPECT_TRUE(refused(mgpu_model_derivatives(model, x, &wanted), "inputs are 0 to 2"));
    wanted.along = along + 1, wanted.along_count = 2;
    EXPECT_TRUE(refused(mgpu_model_derivatives(model, x, &wanted), "input 1 twice"));

    auto type = defaults(mgpu_layer_type_init);
    type.name = "mine";
    type.forward = [](void *, const mgpu_layer_call *) { return MGPU_OK; };
    mgpu_model_options options = model_options("5,mine");
    options.layer_types = &type;
    EXPECT_TRUE(fails(mgpu_model_jacobian(Model(device, 3, 2, options), x, y, jacobian),
                      MGPU_ERROR_UNSUPPORTED, "'mine'"));
}

#if MGPU_HAVE_CUDA

class GpuDerivatives : public Derivatives {};
MGPU_TEST_ON(gpu_backends, GpuDerivatives);

TEST_P(GpuDerivatives, ReplayInTheCallersGraphWithTheLatestWeights) {
    cudaStream_t stream = nullptr;
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    ok(mgpu_device_set_stream(device, stream));
    for (const mgpu_executor executor : BOTH) {
        Subject s(Model(device, 4, 2, on_executor(executor, "9:tanh")), random, 3);
        const Input x(device, s.x);
        const Output y(device, 3, 2), jacobian(device, 3, 8);
        ok(mgpu_model_jacobian(s.model, x, {}, jacobian));
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t replay = nullptr;
        ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
        EXPECT_TRUE(refused(mgpu_model_jvp(s.model, x, x, {}, y), "before you capture"));
        ok(mgpu_model_jacobian(s.model, x, {}, jacobian));
        ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
        ASSERT_EQ(cudaGraphInstantiate(&replay, graph, 0), cudaSuccess);
        s.parameters = randomize(s.model, random);
        ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
        EXPECT_TRUE(nearly(jacobian.read(), s.exact().jacobian));
        cudaGraphExecDestroy(replay);
        cudaGraphDestroy(graph);
    }
    ok(mgpu_device_set_stream(device, nullptr));
    cudaStreamDestroy(stream);
}

#endif

} // namespace
} // namespace mgpu_test
