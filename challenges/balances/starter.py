def balances(ctx, inp, out):
    account, amount = inp["account"], inp["amount"]
    i = ctx.idx.global_id
    if i < account.size:
        out[account[i]] += amount[i]
