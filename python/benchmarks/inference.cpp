// Nanoseconds for one inference of a 12-64-64-4 tanh network in RLtools 2.2, and for one step of an exported controller.
#ifdef WITH_BLAS
#define RL_TOOLS_BACKEND_ENABLE_OPENBLAS
#endif
#include <rl_tools/operations/cpu_mux.h>
#include <rl_tools/nn/operations_cpu_mux.h>
#include <rl_tools/nn_models/mlp/operations_generic.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "controller.h"

namespace rlt = rl_tools;
using Device = rlt::devices::DEVICE_FACTORY<>;
using Index = Device::index_t;
using Floats = rlt::numeric_types::Policy<float>;
using Layers = rlt::nn_models::mlp::Configuration<Floats, Index, 4, 3, 64, rlt::nn::activation_functions::ACTIVATION,
                                                  rlt::nn::activation_functions::IDENTITY>;
using Network = rlt::nn_models::mlp::NeuralNetwork<Layers, rlt::nn::capability::Forward<>, rlt::tensor::Shape<Index, 1, 1, 12>>;

// Each step's first reading depends on the last step's result, as in a closed loop.
template <typename Step> double measure_nanoseconds(Step step) {
    double best = 1e9;
    for (int round = 0; round < 9; round++) {
        float u = 0;
        const auto start_time = std::chrono::steady_clock::now();
        for (int i = 0; i < 50'000; i++) u = step(0.001f * u + 0.01f * (i % 7));
        const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start_time;
        volatile float sink = u;
        (void)sink;
        best = std::min(best, elapsed.count() / 50'000);
    }
    return best;
}

int main() {
    Device device;
    Device::SPEC::RANDOM::ENGINE<> rng;
    Network network;
    Network::Buffer<> buffer;
    rlt::Matrix<rlt::matrix::Specification<float, Index, 1, 12, false>> input;
    rlt::Matrix<rlt::matrix::Specification<float, Index, 1, 4, false>> output;
    rlt::init(device);
    rlt::malloc(device, rng);
    rlt::init(device, rng, 0);
    rlt::malloc(device, network);
    rlt::malloc(device, buffer);
    rlt::init_weights(device, network, rng);
    rlt::set_all(device, input, 0.1f);
    const double rltools_time = measure_nanoseconds([&](float first) {
        rlt::set(input, 0, 0, first);
        rlt::evaluate(device, network, input, output, buffer, rng);
        return rlt::get(output, 0, 0);
    });

    static controller_state state;
    float y[CONTROLLER_Y_COUNT], u[CONTROLLER_U_COUNT];
    std::fill(y, y + CONTROLLER_Y_COUNT, 0.1f);
    if (controller_self_test(&state) != 0) return 1;
    const double trimtab_time = measure_nanoseconds([&](float first) {
        y[0] = first;
        controller_step(&state, y, u);
        return u[0];
    });
    std::printf("%f %f\n", trimtab_time, rltools_time);
}
