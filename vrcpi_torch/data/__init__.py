"""What the loop works on: states, the dataset D_t and the mixture π_t."""
