"""A GAN: two optimisers, and no DataLoader."""

import time

import torch
from common import INPUTS, Record, network, parse_options
from torch.nn.functional import softplus

options = parse_options(lr=1e-3)
generator, critic = network(options, outputs=INPUTS), network(options)
for_critic = torch.optim.Adam(critic.parameters(), options.lr)
for_generator = torch.optim.Adam(generator.parameters(), options.lr / 2)
record = Record(options)


def update(optimizer, loss):
    with record.timing("backward"):
        loss.backward()
    with record.timing("optimizer"):
        optimizer.step()
    generator.zero_grad()
    critic.zero_grad()
    return loss.detach()


for _ in range(options.steps):
    time.sleep(options.load_ms / 1000)
    real = 2 + torch.randn(options.batch, INPUTS, device=options.device)
    noise = torch.randn_like(real)
    with record.timing("forward"):
        fake = generator(noise)
        loss = softplus(-critic(real)).mean() + softplus(critic(fake.detach())).mean()
    critic_loss = update(for_critic, loss)
    with record.timing("forward"):
        loss = softplus(-critic(fake)).mean()
    generator_loss = update(for_generator, loss)
    record.step_done(loss=critic_loss, loss_2=generator_loss, lr=options.lr, lr_2=options.lr / 2)
record.write(generator, critic)
