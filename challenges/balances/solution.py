def balances(ctx, inp, out):
    account, amount = inp["account"], inp["amount"]
    i = ctx.idx.global_id
    if i < account.size:
        # Other threads, in any block, may have the same account.
        ctx.atomic_add(out, account[i], amount[i])
