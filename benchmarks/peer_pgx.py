"""Time Connect Four self-play in mctx and Pgx, with the game, the network and many moves compiled together."""

import jax
import jax.numpy as jnp
import mctx
import pgx
from pgx.experimental import auto_reset
from workloads import seconds_per_call


def forward(weights, observations):
    """lightsearch's `MLP`, in bfloat16, on Pgx's planes."""

    def layer(name, inputs):
        return inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    hidden = layer("stem", observations.transpose(0, 3, 1, 2).reshape(len(observations), -1).astype(jnp.bfloat16))
    for block in range(sum(name.endswith("first.bias") for name in weights)):
        hidden += layer(f"blocks.{block}.second", jax.nn.relu(layer(f"blocks.{block}.first", hidden)))
    outputs = layer("head", jax.nn.relu(hidden)).astype(jnp.float32)
    return outputs[:, :-1], jnp.tanh(outputs[:, -1])


def time_self_play(weights, games, simulations, moves):
    """Seconds for so many moves in each game. The targets stay on the device."""
    env = pgx.make("connect_four")

    def judge(weights, states):
        logits, value = forward(weights, states.observation)
        return jnp.where(states.legal_action_mask, logits, jnp.finfo(jnp.float32).min), value

    def step(weights, key, actions, states):
        after = jax.vmap(env.step)(states, actions)
        logits, value = judge(weights, after)
        reward, discount = after.rewards[jnp.arange(games), states.current_player], after.terminated - 1.0
        return mctx.RecurrentFnOutput(reward=reward, discount=discount, prior_logits=logits, value=value), after

    @jax.jit
    def play(weights, key, states):
        def move(states, key):
            logits, value = judge(weights, states)
            root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=states)
            output = mctx.gumbel_muzero_policy(weights, key, root, step, simulations, ~states.legal_action_mask)
            after = jax.vmap(auto_reset(env.step, env.init))(states, output.action, jax.random.split(key, games))
            return after, (states.observation, output.action_weights, after.rewards, after.terminated)

        return jax.lax.scan(move, states, jax.random.split(key, moves))

    weights, key = {name: jnp.asarray(each, jnp.bfloat16) for name, each in weights.items()}, jax.random.key(0)
    states = jax.jit(jax.vmap(env.init))(jax.random.split(key, games))
    return seconds_per_call(lambda: jax.block_until_ready(play(weights, key, states)))
