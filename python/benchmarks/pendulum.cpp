// Times RLtools 2.2 as it learns to swing up a pendulum. Compile with -DSETTING=A, B or C.
//
//     ./pendulum SEED [STARTS_FILE]
//
// Given a file with one `theta speed` pair a line, it prints a learning curve as JSON lines.
// Otherwise it prints only the totals. The clock runs during training alone.
//
// RLtools's pendulum is Gymnasium's Pendulum-v1, with two differences: an action of 1 is a torque
// of 2, and the reward penalises the requested torque, even beyond that limit.

// The order matters: BLAS is called only by code that is included after its overloads.
#define RL_TOOLS_BACKEND_ENABLE_OPENBLAS
#include <rl_tools/operations/cpu_mux.h>
#include <rl_tools/nn/optimizers/adam/instance/operations_generic.h>
#include <rl_tools/nn/operations_cpu_mux.h>
#include <rl_tools/nn/layers/sample_and_squash/operations_generic.h>
#include <rl_tools/rl/environments/pendulum/operations_generic.h>
#include <rl_tools/rl/algorithms/ppo/loop/core/operations_generic.h>
#include <rl_tools/rl/algorithms/sac/loop/core/operations_generic.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <vector>

// RLtools allocates its tensors with new[]. Aligning them to cache lines makes it up to 3% faster.
void* operator new[](std::size_t size) { return std::aligned_alloc(64, (size + 63) / 64 * 64); }
void operator delete[](void* memory) noexcept { std::free(memory); }

namespace rlt = rl_tools;
namespace ppo = rlt::rl::algorithms::ppo;
namespace sac = rlt::rl::algorithms::sac;
namespace environments = rlt::rl::environments;

using Device = rlt::devices::DEVICE_FACTORY<>;
using Rng = Device::SPEC::RANDOM::ENGINE<>;
using Index = Device::index_t;
using Floats = rlt::numeric_types::Policy<float>;
using Pendulum = environments::Pendulum<environments::pendulum::Specification<float, Index>>;
using Starts = std::vector<Pendulum::State>;

// The settings keep RLtools's defaults unless they say otherwise: 2×64 ReLU, Adam at 1e-3, γ 0.99,
// and for PPO, λ 0.95 and clip 0.2.

// PPO, tuned for the pendulum.
struct A : ppo::loop::core::DefaultParameters<Floats, Index, Pendulum> {
    static constexpr Index STEPS = 307'200;
    static constexpr Index N_ENVIRONMENTS = 4;
    static constexpr Index ON_POLICY_RUNNER_STEPS_PER_ENV = 1024;
    static constexpr Index BATCH_SIZE = 256;
    static constexpr Index EPISODE_STEP_LIMIT = Pendulum::EPISODE_STEP_LIMIT;
    struct PPO_PARAMETERS : ppo::DefaultParameters<Floats, Index, BATCH_SIZE> {
        static constexpr Index N_EPOCHS = 2;
        static constexpr float GAMMA = 0.9;
        static constexpr float INITIAL_ACTION_STD = 2;
        static constexpr float ACTION_ENTROPY_COEFFICIENT = 0;
    };
    using Loop = ppo::loop::core::Config<Floats, Index, Rng, Pendulum, A>;
};

// PPO with Stable-Baselines3's defaults.
struct B : ppo::loop::core::DefaultParameters<Floats, Index, Pendulum> {
    static constexpr Index STEPS = 102'400;
    static constexpr Index N_ENVIRONMENTS = 1;
    static constexpr Index ON_POLICY_RUNNER_STEPS_PER_ENV = 2048;
    static constexpr Index BATCH_SIZE = 64;
    static constexpr Index EPISODE_STEP_LIMIT = Pendulum::EPISODE_STEP_LIMIT;
    static constexpr auto ACTOR_ACTIVATION_FUNCTION = rlt::nn::activation_functions::TANH;
    static constexpr auto CRITIC_ACTIVATION_FUNCTION = rlt::nn::activation_functions::TANH;
    struct OPTIMIZER_PARAMETERS : rlt::nn::optimizers::adam::DEFAULT_PARAMETERS_TENSORFLOW<Floats> {
        static constexpr float ALPHA = 3e-4;
    };
    struct PPO_PARAMETERS : ppo::DefaultParameters<Floats, Index, BATCH_SIZE> {
        static constexpr Index N_EPOCHS = 10;
        static constexpr float INITIAL_ACTION_STD = 0.5;  // A torque of 1.
        static constexpr float ACTION_ENTROPY_COEFFICIENT = 0;
    };
    using Loop = ppo::loop::core::Config<Floats, Index, Rng, Pendulum, B>;
};

// SAC. By default: 100 random steps, then one update a step, τ 0.005, and α learned from 0.5.
struct C : sac::loop::core::DefaultParameters<Floats, Index, Pendulum> {
    static constexpr Index STEPS = 10'000;
    static constexpr Index STEP_LIMIT = STEPS;
    static constexpr Index REPLAY_BUFFER_CAP = STEPS;
    static constexpr bool COLLECT_EPISODE_STATS = false;
    struct SAC_PARAMETERS : sac::DefaultParameters<Floats, Index> {
        static constexpr Index ACTOR_BATCH_SIZE = 100;
        static constexpr Index CRITIC_BATCH_SIZE = 100;
    };
    using Loop = sac::loop::core::Config<Floats, Index, Rng, Pendulum, C>;
};

using Loop = SETTING::Loop;
using Actor = Loop::NN::ACTOR_TYPE;

// The return of the policy's mean action, averaged over one episode from each start.
double compute_mean_return(Device& device, const Actor& actor, const Starts& starts) {
    Pendulum pendulum;
    Pendulum::Parameters parameters;
    Pendulum::Observation sensors;
    Rng rng;  // Separate from the learner's, so that evaluation does not change the training.
    Actor::State<> memory;
    Actor::CHANGE_BATCH_SIZE<Index, 1>::Buffer<false> buffer;
    rlt::Matrix<rlt::matrix::Specification<float, Index, 1, 3, false>> observation;
    rlt::Matrix<rlt::matrix::Specification<float, Index, 1, 1, false>> action;
    auto input = rlt::to_tensor(device, observation);
    auto output = rlt::to_tensor(device, action);
    rlt::Mode<rlt::mode::Evaluation<>> deterministic;

    double total = 0;
    for (auto state : starts) {
        for (Index t = 0; t < Pendulum::EPISODE_STEP_LIMIT; t++) {
            rlt::observe(device, pendulum, parameters, state, sensors, observation, rng);
            rlt::evaluate_step(device, actor, input, memory, output, buffer, rng, deterministic);
            // Clip first, so that the reward is Gymnasium's.
            rlt::set(action, 0, 0, std::clamp(rlt::get(action, 0, 0), -1.0f, 1.0f));
            Pendulum::State next;
            rlt::step(device, pendulum, parameters, state, action, next, rng);
            total += rlt::reward(device, pendulum, parameters, state, action, next, rng);
            state = next;
        }
    }
    return total / starts.size();
}

// Returns no states if the file is missing or holds anything but numbers.
Starts read_starts(const char* path) {
    Starts starts;
    std::ifstream file(path);
    for (float theta, speed; file >> theta >> speed;) starts.push_back({theta, speed});
    return file.eof() ? starts : Starts{};
}

int main(int argc, char** argv) {
    Index seed;
    if (argc < 2 || argc > 3 || std::sscanf(argv[1], "%zu", &seed) != 1) {
        std::fprintf(stderr, "usage: %s SEED [STARTS_FILE]\n", argv[0]);
        return 2;
    }
    const Starts starts = argc == 3 ? read_starts(argv[2]) : Starts{};
    if (argc == 3 && starts.empty()) {
        std::fprintf(stderr, "cannot read `theta speed` pairs from %s\n", argv[2]);
        return 1;
    }

    Device device;
    Loop::State<Loop> learner;
    rlt::malloc(device, learner);
    rlt::init(device, learner, seed);

    using Clock = std::chrono::steady_clock;
    constexpr Index REPORTS = 20;
    Index steps = 0;
    double seconds = 0;
    for (Index report = 1; report <= REPORTS; report++) {
        const auto start = Clock::now();
        while (steps < SETTING::STEPS * report / REPORTS) {
            rlt::step(device, learner);
            steps += Loop::ENVIRONMENT_STEPS_PER_LOOP_STEP;
        }
        seconds += std::chrono::duration<double>(Clock::now() - start).count();
        if (starts.empty()) continue;
        std::printf("{\"steps\":%zu,\"seconds\":%.6f,\"return\":%.3f}\n", steps, seconds,
                    compute_mean_return(device, rlt::get_actor(learner), starts));
    }
    if (starts.empty()) std::printf("{\"steps\":%zu,\"seconds\":%.6f}\n", steps, seconds);
    rlt::free(device, learner);
}
